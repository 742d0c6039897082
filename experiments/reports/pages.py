"""Self-contained HTML pages and JSON files."""

import base64
import importlib.metadata
import io
import json
import os
import pathlib
import platform
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import jax
import jinja2
import numpy as np

from tropical.internal import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image


class Heading(NamedTuple):
    text: str


class Link(NamedTuple):
    text: str
    target: str


class Table(NamedTuple):
    columns: Sequence[str]
    rows: Sequence[Sequence[object]]


class Plot(NamedTuple):
    figure: "Figure"
    caption: str


class Gallery(NamedTuple):
    """Pictures, each with two lines below it."""

    entries: Sequence[tuple["Image", str, str]]


Block = str | Heading | Link | Table | Plot | Gallery


def _jpeg(picture: "Image") -> str:
    buffer = io.BytesIO()
    picture.save(buffer, "JPEG", quality=88)
    return base64.b64encode(buffer.getvalue()).decode()


def _png(figure: "Figure") -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120)
    return base64.b64encode(buffer.getvalue()).decode()


def write_page(path: pathlib.Path, title: str, blocks: Sequence[Block]) -> None:
    templates = jinja2.Environment(loader=jinja2.PackageLoader("experiments.reports"), autoescape=True)
    parts = [(type(block).__name__, block) for block in blocks]
    page = templates.get_template("page.html").render(title=title, parts=parts, png=_png, jpeg=_jpeg)
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")


def plain(value: object) -> object:
    """`value` in JSON's types. JSON has no infinity, so those numbers become the strings "inf", "-inf" and "nan"."""
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, jax.Array | np.ndarray) and value.ndim == 0:
        value = np.asarray(value)[()]
    if isinstance(value, list | tuple | np.ndarray | jax.Array):
        return [plain(item) for item in (np.asarray(value) if isinstance(value, jax.Array) else value)]
    if isinstance(value, float | np.floating):
        return float(str(value)) if np.isfinite(value) else str(value)
    return value.item() if isinstance(value, np.generic) else value


def write_json(path: pathlib.Path, content: object) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(plain(content), indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def environment() -> dict[str, dict[str, object]]:
    packages = "tropicortex", "jax", "jaxlib", "numba", "numpy", "optax", "scikit-learn", "scikit-image", "pillow"
    versions = {"python": platform.python_version()} | {name: importlib.metadata.version(name) for name in packages}
    hardware = {"device": jax.devices()[0].device_kind, "machine": platform.machine(), "cores": os.cpu_count()}
    return {"versions": versions, "hardware": hardware}
