"""Where the papers' data sets come from: the user's archive or folder, or a download."""

import atexit
import pathlib
import shutil
import tarfile
import tempfile
import zipfile
from typing import NamedTuple

import pooch

from experiments.progress import step
from tropical.internal import replacing

CALTECH_SETS = {
    "Planes": "airplanes_side",
    "Cars": "cars_brad",
    "Faces": "faces",
    "Leaves": "leaves",
    "Motorbikes": "motorbikes_side",
}
_COLUMBIA = "https://www.cs.columbia.edu/CAVE/databases/SLAM_coil-20_coil-100"


class Source(NamedTuple):
    """Where a data set comes from. `names` are what its archive or folder may be called, the publisher's first."""

    title: str
    credit: str
    names: tuple[str, ...]
    url: str | None = None
    sha256: str | None = None
    folders: tuple[str, ...] = ()  # what to ask the user for, where there is no address


SOURCES = {
    "coil100": Source(
        "COIL-100",
        "Nene, Nayar and Murase, Columbia University, 1996",
        ("coil-100.zip", "coil-100-64px.zip", "coil-100"),
        f"{_COLUMBIA}/coil-100/coil-100.zip",
        "fcb4b8b01c0778f416d8d7a09f45082c4f7075cc74743dcddd5c44307bd4afe7",
    ),
    "coil20": Source(
        "COIL-20",
        "Nene, Nayar and Murase, Columbia University, 1996",
        ("coil-20-proc.zip", "coil-20-proc"),
        f"{_COLUMBIA}/coil-20/coil-20-proc.zip",
        "517c5594820eb40066ba0ff6842e7f09392bf7fde849bf9cb9c28445b0f29e88",
    ),
    "orl": Source(
        "ORL",
        "AT&T Laboratories Cambridge",
        ("att_faces.zip", "att_faces", "orl_faces"),
        "https://www.cl.cam.ac.uk/research/dtg/attarchive/pub/data/att_faces.zip",
    ),
    "cbcl": Source(
        "CBCL",
        "MIT Center for Biological and Computational Learning",
        ("faces.tar.gz", "cbcl-faces.tar.gz", "cbcl-faces"),
        "http://www.ai.mit.edu/courses/6.899/lectures/faces.tar.gz",
    ),
    "caltech": Source(
        "the Caltech sets",
        "Caltech Computational Vision group",
        ("caltech-small.zip", "caltech", "caltech-small"),
        folders=(*CALTECH_SETS.values(), "background"),
    ),
    "eth80": Source(
        "ETH-80", "Leibe and Schiele, 2003", ("eth-80-part.zip", "eth-80"), folders=("apple1", "apple2", "and so on")
    ),
    "caltech101": Source(
        "Caltech-101",
        "Fei-Fei, Fergus and Perona, 2004",
        ("caltech-101-part.zip", "101_ObjectCategories"),
        folders=("accordion", "bass", "and so on"),
    ),
    "face_scenes": Source(
        "the faces and scenes",
        "Caltech Web Faces; Wu et al. and the SUN database; and MIT+CMU, of Sung and Poggio and of Rowley, Baluja and "
        "Kanade; as prepared for Brown University's computer vision course",
        ("face-scenes.zip", "face-scenes"),
        folders=("faces", "scenes", "mit-cmu"),
    ),
    "gene_trees": Source(
        "simulated gene trees", "the R package TML, by Barnhill, Yoshida, Aliatimis and Miura", ("gene-trees.npz",)
    ),
    "gene_expression": Source(
        "the gene expression of breast tumours",
        "TCGA, as prepared for STMF by Omanović and others, 2021",
        ("gene-expression.npz",),
    ),
}


def download(source: Source) -> pathlib.Path:
    """The archive in the user's cache folder, fetched first if it is missing or damaged."""
    kept = pooch.os_cache("tropicortex") / source.names[0]
    if _is_whole(kept, source.sha256):
        return kept
    fetched = _fetch(source)
    try:
        with replacing(kept) as draft:
            shutil.copyfile(fetched, draft)
    except OSError:  # the cache is full or read-only
        return fetched
    fetched.unlink()
    return kept


def _fetch(source: Source) -> pathlib.Path:
    """A temporary copy, which lasts until the process ends."""
    advice = f"and pass it with --data. It is {source.title}, from {source.credit}."
    if source.url is None:
        wanted = f"a folder with the subfolders {', '.join(source.folders)}" if source.folders else source.names[0]
        raise ValueError(f"There is no address to download from. Get {wanted}, {advice}")
    pooch.get_logger().setLevel("ERROR")
    folder = tempfile.mkdtemp(prefix="tropicortex-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    try:
        with step(f"Fetching {source.names[0]}"):
            fetch = pooch.HTTPDownloader(timeout=30)
            path = pathlib.Path(pooch.retrieve(source.url, source.sha256, source.names[0], folder, downloader=fetch))
    except (OSError, ValueError) as error:
        cause = "its checksum is wrong" if isinstance(error, ValueError) else type(error).__name__
        raise ValueError(f"{source.url} could not be fetched ({cause}). Get {source.names[0]} {advice}") from None
    if not _is_whole(path, source.sha256):  # such as a page that says the file has moved
        raise ValueError(f"{source.url} did not give a whole archive. Get {source.names[0]} {advice}")
    return path


def _is_whole(path: pathlib.Path, sha256: str | None) -> bool:
    """By the known checksum or, without one, by those in the archive."""
    try:
        if sha256:
            return pooch.file_hash(str(path)) == sha256
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                return archive.testzip() is None
        with tarfile.open(path) as tar:
            tar.getmembers()
            tar.fileobj.read(-1)  # gzip checks only at the very end
        return True
    except Exception:  # a damaged archive raises errors of many kinds
        return False


def locate(name: str, path: pathlib.Path | None, must_be_inside: bool = False) -> pathlib.Path:
    """`path`, or the data set's own archive if `path` is a folder that holds it, or a download."""
    if path is None:
        return download(SOURCES[name])
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist.")
    inside = [path / own for own in SOURCES[name].names if (path / own).exists()]
    if must_be_inside and not inside:
        raise ValueError(
            f"{path} must be a folder with {SOURCES[name].title} in it, as {' or '.join(SOURCES[name].names)}."
        )
    return inside[0] if inside else path
