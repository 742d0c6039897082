"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import enum
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(
    help="Max-plus algebra and cortical recognition hierarchies.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Experiment = enum.StrEnum("Experiment", "coil100 clutter orl cbcl caltech permutation all")
Preset = enum.StrEnum("Preset", "recognizer detector paper")
Contents = enum.StrEnum("Contents", "samples affinities")
Binning = enum.StrEnum("Binning", "width frequency")
Decimal = enum.StrEnum("Decimal", "point comma")
Labels = enum.StrEnum("Labels", "none rows columns both")

Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A file from `tropicortex fit`.")]
Images = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Images, and folders to search for them.")]
DecimalOption = Annotated[Decimal | None, typer.Option(help="The decimal mark, where the file leaves it open.")]
LabelsOption = Annotated[Labels | None, typer.Option(help="What has labels, where the file leaves it open.")]


def _output(description: str) -> typer.models.OptionInfo:
    return typer.Option("--out", "-o", help=description)


def _keep_compiled_code() -> None:
    import jax
    import platformdirs

    folder = Path(jax.config.jax_compilation_cache_dir or platformdirs.user_cache_path("tropicortex") / "compiled")
    if os.access(next(parent for parent in (folder, *folder.parents) if os.path.exists(parent)), os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@app.command()
def demo(out: Annotated[Path, _output("The page to write.")] = Path("out/demo.html"), seed: Seed = 0) -> None:
    """Run both papers' methods on small built-in data, and write one page."""
    from experiments.demo import run_demo

    _keep_compiled_code()
    run_demo(out, seed)


@app.command()
def reproduce(
    name: Experiment,
    out: Annotated[Path, _output("The folder for results.json and report.html.")],
    data: Annotated[Path | None, typer.Option(help="An archive or a folder. Without it, the data is downloaded.")] = None,
    seed: Seed = 0,
    settings: Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change a setting.")] = None,
) -> None:
    """Reproduce an experiment of the papers."""
    from experiments.reproduce import reproduce

    _keep_compiled_code()
    reproduce(name.value, data, out, seed, settings or [])


def main() -> None:
    try:
        app()
    except (ValueError, OSError, MemoryError) as error:
        print(f"tropicortex: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(1)
