"""A sheet of an xlsx workbook as rows of values."""

import pathlib
import posixpath
import re
import zipfile
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree
from xml.parsers import expat

from tropical.io._limits import MAX_DENSE_NODES, check_text_size
from tropical.io._options import some

WORKBOOK_PART = "xl/workbook.xml"
_MOST_CELLS = 20_000_000  # up to the last that is filled, since the decoder holds the empty ones too


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Each worksheet's name, and its place in the archive."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links if link.get("Type", "").endswith("/worksheet")}
    parts = {}
    for sheet in ElementTree.fromstring(archive.read(WORKBOOK_PART)).iterfind(".//{*}sheet"):
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        if link in targets:
            parts[sheet.get("name", "")] = posixpath.join("/xl", targets[link]).lstrip("/")
    return parts


class _Survey:
    """What the decoder would not tell: it takes an error, and a formula without a result, for an empty cell."""

    def __init__(self, archive: zipfile.ZipFile, part: str) -> None:
        self.cell: dict[str, str] = {}
        self.places: list[str] = []  # the last filled cell, and then the one furthest to the right
        self.fault, self.awaits_result, self.tag = "", False, ""
        self.parser = expat.ParserCreate()
        self.parser.StartElementHandler, self.parser.CharacterDataHandler = self.start, self.text
        self.parser.ParseFile(archive.open(part))
        self.start("c", {})

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.tag = tag.rpartition(":")[2]
        if self.tag == "f":
            self.awaits_result = self.cell.get("t") != "str"  # text may rightly be empty
        elif self.tag == "c":
            if self.awaits_result and not self.fault:
                self.fault = (
                    f"cell {self.cell.get('r')} has a formula but no result. Open the workbook and save it again."
                )
            self.cell, self.awaits_result = attributes, False

    def text(self, text: str) -> None:
        if self.tag in ("v", "t") and text.strip():
            place, self.awaits_result = self.cell.get("r", "A1"), False
            if self.cell.get("t") == "e" and not self.fault:
                self.fault = f"cell {place} holds the error {text[:20]}."
            widest = self.places[1] if self.places else place
            self.places = [place, max(place, widest, key=_column_number)]

    def size(self) -> tuple[int, int]:
        return int(re.sub(r"\D", "", self.places[0]) or 1), _column_number(self.places[1])


def _column_number(place: str) -> int:
    number = 0
    for letter in place.rstrip("0123456789")[:9]:
        number = 26 * number + ord(letter.upper()) - ord("A") + 1
    return number


def read_sheet(
    archive: zipfile.ZipFile, path: pathlib.Path, wanted: str | None
) -> tuple[Iterable[Sequence[object]], str]:
    """Its rows from A1 on, and its name."""
    import python_calamine

    check_text_size(sum(part.file_size for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))))
    try:
        parts = _sheet_parts(archive)
        if wanted is not None and wanted not in parts:
            raise ValueError(f"there is no sheet {wanted!r}. It has {some(list(parts), 20)}.")
        surveys = {name: _Survey(archive, part) for name, part in parts.items() if wanted in (None, name)}
        names = [name for name, survey in surveys.items() if survey.places or survey.fault]
        if len(names) != 1:
            choice = f"it has the sheets {some(names, 20)}. Choose one with --sheet NAME."
            raise ValueError(choice if names else "it holds no numbers.")
        if surveys[names[0]].fault:
            raise ValueError(surveys[names[0]].fault)
        height, width = surveys[names[0]].size()
        if height * width > _MOST_CELLS or width > MAX_DENSE_NODES + 1:
            raise ValueError(f"its {height:,} × {width:,} cells are above the limit of {_MOST_CELLS:,} for a sheet.")
        with path.open("rb") as stream:  # by its content, whatever its name
            book = python_calamine.CalamineWorkbook.from_filelike(stream)
            sheet = book.get_sheet_by_name(names[0], load_merged_cells=False)
        return sheet.to_python(skip_empty_area=False), names[0]
    except (python_calamine.CalamineError, ElementTree.ParseError, expat.ExpatError) as error:
        raise ValueError(f"the workbook is damaged: {error}") from None
