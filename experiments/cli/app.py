"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import enum
import gc
import sys
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, cast

import typer

import experiments
from experiments import papers, studies

if TYPE_CHECKING:
    from tropical.io import Options

app = typer.Typer(
    help="Max-plus algebra and cortical recognition hierarchies.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

Experiment = enum.StrEnum("Experiment", [*papers.NAMES, "all"])  # type: ignore[misc]
Study = enum.StrEnum("Study", studies.NAMES)  # type: ignore[misc]
Preset = enum.StrEnum("Preset", "recognizer detector paper")
Contents = enum.StrEnum("Contents", "samples affinities")
Binning = enum.StrEnum("Binning", "width frequency")
Decimal = enum.StrEnum("Decimal", "point comma")
Labels = enum.StrEnum("Labels", "none rows columns both")
Totals = enum.StrEnum("Totals", "drop keep")
Spellings = enum.StrEnum("Spellings", "merge distinct")
Chip = enum.StrEnum("Chip", {"A100": "A100", "H100": "H100"})
Implementation = enum.StrEnum("Implementation", "auto xla mosaic")

Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The same seed gives the same result.")]
ModelFile = Annotated[Path, typer.Argument(metavar="MODEL", help="A model file, or faces for the face detector.")]
Images = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Images, and folders to search for them.")]
Classes = Annotated[Path, typer.Argument(metavar="FOLDER", help="One subfolder of images for each class.")]
DecimalOption = Annotated[Decimal | None, typer.Option(help="The decimal mark, where the file leaves it open.")]
LabelsOption = Annotated[Labels | None, typer.Option(help="What has labels, where the file leaves it open.")]
TotalsOption = Annotated[Totals | None, typer.Option(help="What to do with rows and columns that may be totals.")]
EdgesOption = Annotated[
    str | None, typer.Option(metavar="SOURCE,TARGET,WEIGHT[,TRANSIT]", help="An edge list's columns.")
]
SpellingsOption = Annotated[Spellings | None, typer.Option(help="Whether Bern and BERN are one node of an edge list.")]
SheetOption = Annotated[str | None, typer.Option(help="The sheet to read, in a workbook of several.")]
ArrayOption = Annotated[str | None, typer.Option(help="The array to read, in an NPZ file of several.")]


def _output(description: str) -> typer.models.OptionInfo:
    return typer.Option("--out", "-o", help=description)


ReportFolder = Annotated[Path, _output("The folder for results.json and report.html.")]
DataOption = Annotated[Path | None, typer.Option(help="An archive or a folder. Without it, the data is downloaded.")]
Settings = Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Change a setting.")]


def _keep_compiled_code() -> None:
    from experiments.cli.compiled_programs import keep_compiled_programs

    keep_compiled_programs()


def _reading(**options: object) -> "Options":
    return cast("Options", options)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(experiments.__version__)
        raise typer.Exit


@app.callback()
def options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


@app.command()
def demo(out: Annotated[Path, _output("The page to write.")] = Path("out/demo.html"), seed: Seed = 0) -> None:
    """Run both papers' methods on small built-in data, and write one page."""
    from experiments.demo import run_demo

    _keep_compiled_code()
    run_demo(out, seed)


@app.command()
def reproduce(
    name: Experiment, out: ReportFolder, data: DataOption = None, seed: Seed = 0, settings: Settings = None
) -> None:
    """Reproduce an experiment of the papers."""
    from experiments.reproduce import reproduce

    _keep_compiled_code()
    reproduce(name.value, data, out, seed, settings or [])


@app.command()
def study(name: Study, out: ReportFolder, data: DataOption = None, seed: Seed = 0, settings: Settings = None) -> None:
    """Run a study that goes beyond the papers."""
    from experiments.reproduce import reproduce

    _keep_compiled_code()
    reproduce(name.value, data, out, seed, settings or [])


@app.command()
def fit(
    folder: Classes,
    out: Annotated[Path, _output("The model file to write.")],
    preset: Annotated[Preset, typer.Option(help="The recipe.")] = Preset.recognizer,
    seed: Seed = 0,
) -> None:
    """Learn a classifier from a folder of images."""
    from experiments.cli.images import fit

    _keep_compiled_code()
    fit(folder, out, preset.value, seed)


@app.command()
def fit_detector(
    crops: Annotated[Path, typer.Argument(help="A folder of images that each frame the object.")],
    backgrounds: Annotated[Path, typer.Argument(help="A folder of photographs without the object.")],
    out: Annotated[Path, _output("The model file to write.")],
    label: Annotated[str | None, typer.Option(help="The object's name. By default, that of its folder.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, help="Updates. By default, more for more crops.")] = None,
    seed: Seed = 0,
) -> None:
    """Learn a detector of your own object, with hard negatives from the backgrounds."""
    from experiments.cli.detect import fit_detector

    _keep_compiled_code()
    fit_detector(crops, backgrounds, out, label, steps, seed)


@app.command()
def extend(
    model: ModelFile, folder: Classes, out: Annotated[Path, _output("The model file to write.")], seed: Seed = 0
) -> None:
    """Add classes or images to a classifier, and keep its features."""
    from experiments.cli.images import extend

    _keep_compiled_code()
    extend(model, folder, out, seed)


@app.command()
def predict(
    model: ModelFile,
    paths: Images,
    out: Annotated[Path, _output("The CSV file to write.")],
    top: Annotated[int, typer.Option("--top", "-k", min=1, help="How many classes to give for each image.")] = 1,
) -> None:
    """Classify images, as rows of path, label and score."""
    from experiments.cli.images import predict

    _keep_compiled_code()
    predict(model, paths, out, top)


@app.command()
def evaluate(
    model: ModelFile, folder: Classes, out: Annotated[Path, _output("The folder for report.html and three CSV files.")]
) -> None:
    """Measure a classifier on labelled images: each class, the confusions, and the worst mistakes."""
    from experiments.cli.evaluate import evaluate

    _keep_compiled_code()
    evaluate(model, folder, out)


@app.command()
def features(
    model: ModelFile,
    paths: Images,
    out: Annotated[Path, _output("The NPZ file to write, with the arrays features and paths.")],
    size: Annotated[int | None, typer.Option(min=5, max=4096, help="For a bare model: resize to this side.")] = None,
) -> None:
    """Write the last layer's activations for images."""
    from experiments.cli.images import features

    _keep_compiled_code()
    features(model, paths, out, size)


@app.command()
def detect(
    model: ModelFile,
    paths: Images,
    out: Annotated[Path, _output("The folder for boxes.csv and the annotated pictures.")],
    label: Annotated[str | None, typer.Option(help="The class to find, if the names do not show it.")] = None,
    threshold: Annotated[float | None, typer.Option(min=0, max=1, help="The least probability of a box.")] = None,
    min_size: Annotated[int | None, typer.Option(min=8, help="The smallest window's side, in pixels.")] = None,
) -> None:
    """Find faces, or another class, in whole photographs."""
    from experiments.cli.detect import detect

    _keep_compiled_code()
    detect(model, paths, out, label, threshold, min_size)


@app.command()
def spectrum(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE...", help="Tables, edge lists, xlsx, NPY, NPZ, Matrix Market or DIMACS."),
    ],
    out: Annotated[Path | None, _output("A CSV, NPZ or JSON file to write, in place of printing.")] = None,
    means: Annotated[bool, typer.Option("--means", help="Only the largest cycle means, which is faster.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, eigenvectors included.")] = False,
    draw: Annotated[
        Path | None, typer.Option(help="Draw the graph and its critical cycle, as PNG, SVG or PDF.")
    ] = None,
    edges: EdgesOption = None,
    spellings: SpellingsOption = None,
    decimal: DecimalOption = None,
    labels: LabelsOption = None,
    totals: TotalsOption = None,
    sheet: SheetOption = None,
    array: ArrayOption = None,
) -> None:
    """Find eigenvalues, the critical cycle and cycle times. The rows of a matrix are sources."""
    from experiments.cli.spectra.command import spectrum

    _keep_compiled_code()
    options = _reading(edges=edges, decimal=decimal, labels=labels, totals=totals, sheet=sheet, array=array)
    spectrum(files, out, means, as_json, draw, options | _reading(spellings=spellings))


@app.command()
def schedule(
    file: Annotated[Path, typer.Argument(help="An edge list, or any other graph that spectrum reads.")],
    out: Annotated[Path, _output("The folder for the times, the slack, the circuits and report.html.")],
    period: Annotated[float | None, typer.Option(help="By default, the shortest possible.")] = None,
    circuits: Annotated[int, typer.Option(min=1, help="How many of the tightest circuits to list.")] = 10,
    edges: EdgesOption = None,
    spellings: SpellingsOption = None,
    decimal: DecimalOption = None,
    labels: LabelsOption = None,
    totals: TotalsOption = None,
    sheet: SheetOption = None,
    array: ArrayOption = None,
) -> None:
    """Find a periodic timetable, each arc's slack and the critical circuits. A target waits for its source."""
    from experiments.cli.schedule import schedule

    _keep_compiled_code()
    options = _reading(edges=edges, decimal=decimal, labels=labels, totals=totals, sheet=sheet, array=array)
    schedule(file, out, period, circuits, options | _reading(spellings=spellings))


@app.command()
def pca(
    file: Annotated[Path, typer.Argument(help="Samples, one to a row, or a square matrix of affinities.")],
    out: Annotated[Path, _output("The folder for the components and the projected samples.")],
    contents: Annotated[Contents | None, typer.Option(help="What a square table holds.")] = None,
    components: Annotated[int | None, typer.Option(min=1, help="Stop after this many.")] = None,
    levels: Annotated[int | None, typer.Option(min=1, help="Pool this many times over, for larger groups.")] = None,
    following: Annotated[Path | None, typer.Option(metavar="FILE", help="A second view of each sample.")] = None,
    bins: Annotated[int, typer.Option(min=2, help="Bins per variable, for samples without --levels.")] = 10,
    binning: Annotated[Binning, typer.Option(help="What the bins have equal.")] = Binning.width,
    standardise: Annotated[bool, typer.Option(help="Project each variable's standard scores.")] = True,
    columns: Annotated[list[str] | None, typer.Option(metavar="NAMES", help="Read only these variables.")] = None,
    drop: Annotated[list[str] | None, typer.Option(metavar="NAMES", help="Leave these variables out.")] = None,
    edges: EdgesOption = None,
    spellings: SpellingsOption = None,
    decimal: DecimalOption = None,
    labels: LabelsOption = None,
    totals: TotalsOption = None,
    sheet: SheetOption = None,
    array: ArrayOption = None,
) -> None:
    """Group variables by max-plus PCA."""
    from experiments.cli.pca import Method, pca

    _keep_compiled_code()
    options = _reading(edges=edges, decimal=decimal, labels=labels, totals=totals, sheet=sheet, array=array)
    options |= _reading(spellings=spellings, columns=columns, drop=drop)
    pca(
        file,
        out,
        contents,
        following,
        Method(components, levels, bins, cast(Literal["width", "frequency"], binning.value), standardise),
        options,
    )


@app.command()
def bench(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="Groups to run, or all.")] = None,
    out: Annotated[Path | None, _output("Also write the figures as JSON.")] = None,
) -> None:
    """Time the operations beside their peers, and check that the answers agree."""
    from experiments.bench.runner import run_benchmarks

    run_benchmarks(names or [], out)


@app.command()
def gpu(
    names: Annotated[list[str] | None, typer.Argument(metavar="[FUNCTION]...", help="By default, all.")] = None,
    out: Annotated[Path, _output("The page to write.")] = Path("out/gpu.html"),
    compile_for: Annotated[Chip | None, typer.Option(help="Only compile and inspect, which needs no GPU.")] = None,
    implementation: Annotated[Implementation, typer.Option(help="What runs on the GPU.")] = Implementation.auto,
    shrink: Annotated[int, typer.Option(min=1, help="Divide the sizes by this. Then a CPU will do too.")] = 1,
) -> None:
    """Check every function and gradient on a GPU against the CPU's answers, and time it."""
    from experiments.gpu.inspection import run_inspection
    from experiments.gpu.trial import run_trial

    if compile_for:
        run_inspection(names or [], out, compile_for.value, shrink)
    else:
        run_trial(names or [], out, implementation.value, shrink)


def main() -> None:
    warnings.filterwarnings("ignore", module="PIL")  # about metadata, and sizes that read_image limits itself
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    gc.set_threshold(100_000)  # importing JAX and Numba would otherwise set off many full collections
    try:
        app()
    except (ValueError, OSError, MemoryError) as error:
        print(f"tropicortex: {str(error) or 'out of memory'}", file=sys.stderr)
        sys.exit(1)
    finally:
        gc.freeze()  # and so would the exit
