"""The command line: a thin shell over the public functions."""

import io
import json
import os
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import capkit
from capkit.course.lessons import copy_lessons, find_lesson, lessons
from capkit.utils.messages import memory_advice, unknown_name
from capkit.utils.storage import lessons_folder, replacing

WORDS = {"true": "true", "false": "false", "none": "null"}
OFFER_NONE = ("augment", "distance")  # as one of their choices
# Here 007 is no number, but the name of a file, a sheet or a column.
NAMES = {"start_from", "weights", "DATA", "images", "test", "sheet"}
NAMES |= {"image", "grade", "dme", "patient", "split"}
DATA_HELP = "A name such as simulated or idrid, a folder, or a label table."
Loading = Annotated[
    list[str] | None,
    typer.Option("--load", metavar="KEY=VALUE", help="A keyword of capkit.load; may be repeated."),
]

app = typer.Typer(
    help="Ordinal grading of retinal photographs, for teaching and research, not diagnosis.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def lab(context: typer.Context) -> None:
    """Copy the lessons to DIR where they are missing, and open JupyterLab.

    Usage: capkit lab [DIR] [JUPYTERLAB OPTIONS]. DIR is capkit-lessons unless given.
    """
    options = list(context.args)
    named = options and not options[0].startswith("-")
    folder = Path(options.pop(0) if named else "capkit-lessons").expanduser()
    home = lessons_folder().resolve()
    if folder.resolve() == home:  # its links lead to docs/, which also holds the solutions
        folder = home.with_name("capkit-lessons")
    root, masters = folder.resolve(), home.parent / "docs" / "assignments"
    with _one_message():
        if masters.exists() and masters.is_relative_to(root):
            raise ValueError(f"{folder} holds the assignments' solutions. Name another folder.")
        first, *_ = copy_lessons(folder)
    typer.echo(f"The lessons are in {folder}. Begin with {first.name}.")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in a container; Jupyter would refuse
        options.append("--allow-root")
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={root}", *options]
    command.append(f"--LabApp.default_url=/lab/tree/{first.name}")
    if os.name == "posix":  # so that Ctrl-C and signals reach JupyterLab itself
        os.execv(sys.executable, command)
    raise typer.Exit(subprocess.call(command))


@app.command()
def train(
    recipe: Annotated[str, typer.Argument(help="Such as recommended, cap-wae or detach-daw.")],
    out: Annotated[Path, typer.Option(help="The run folder. The same command again resumes.")],
    data: Annotated[str, typer.Option(help=DATA_HELP)] = "simulated",
    loading: Loading = None,
    preset: Annotated[str, typer.Option(help="smoke, laptop or paper.")] = "laptop",
    seed: Annotated[int, typer.Option(help="Sets the validation split and the training.")] = 0,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Any other setting; may be repeated."),
    ] = None,
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
) -> None:
    """Train a recipe, and print its scores with 95% intervals."""
    speaks = os.environ.get("RANK", "0") == "0"  # of the processes of `accelerate launch`
    with _one_message(interrupted=" The same command resumes from the last checkpoint."):
        chosen: dict[str, Any] = {"preset": preset, "seed": seed}
        chosen |= _parse([*(settings or []), *(more or [])])
        loaded = capkit.load(data, **_parse(loading or []))
        if speaks:
            typer.echo(repr(loaded))
        run = capkit.train(recipe, loaded, out=out, **chosen)
        if not speaks:
            return
        typer.echo(f"{run}\nKept epoch {run.best_epoch} (counted from 0) in {out}")
        for split in run.scores.index.unique("split"):
            table = capkit.compare([run], split, list(run.scores.columns)).droplevel("run")
            typer.echo(f"\n{table.T.rename_axis(index=None, columns=split).to_string()}")
        typer.echo("\n".join(run.notes))


@app.command()
def study(
    recipes: Annotated[
        list[str], typer.Argument(help="Recipes, or one named study such as cap-wae-table-3.")
    ],
    out: Annotated[Path, typer.Option(help="The study's folder. The same command again goes on.")],
    data: Annotated[list[str] | None, typer.Option(help=f"{DATA_HELP} May be repeated.")] = None,
    loading: Loading = None,
    preset: Annotated[str, typer.Option(help="smoke, laptop or paper.")] = "laptop",
    seeds: Annotated[int, typer.Option(help="How many, from seed 0.")] = 3,
    folds: Annotated[int | None, typer.Option(help="Cross-validate in this many folds.")] = None,
    repeated: Annotated[
        bool, typer.Option("--repeated", help="Each seed deals the folds afresh.")
    ] = False,
    external: Annotated[
        list[str] | None, typer.Option(help="Another data set for every run to grade.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(help="The recipe to compare the others with; usually the first.")
    ] = None,
    keep_weights: Annotated[
        bool, typer.Option("--keep-weights/--drop-weights", help="Once a run is scored.")
    ] = True,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="For every recipe; may be repeated."),
    ] = None,
) -> None:
    """Train recipes × data sets × seeds, and compare them. The exit status is 1 if a run failed."""
    from capkit.studies.results import report

    with _one_message(interrupted=" The same command goes on from here."):
        # As with `train`, one --set may be followed by several settings.
        pairs = [*(settings or []), *(word for word in recipes if "=" in word)]
        names = [word for word in recipes if "=" not in word]
        asked = names[0] if len(names) == 1 else names
        if loading and not data:
            raise ValueError("--load needs --data.")
        keywords = _parse(loading or [])
        sets = [(source, keywords) for source in data] if data else None
        answer = {key: keywords[key] for key in keywords.keys() & {"same_patients"}}
        others = [(source, answer) for source in external or ()]
        chosen: dict[str, Any] = {"preset": preset, "seeds": seeds, "folds": folds}
        chosen |= {"repeated": repeated, "external": others, "keep_weights": keep_weights}
        chosen |= _parse(pairs)
        if against is not None:
            _check_baseline(against, asked)
        found = capkit.study(asked, sets, out=out, **chosen)
        typer.echo(report(found, against))
    raise typer.Exit(1 if len(found.failures) else 0)


def _check_baseline(against: str, recipes: str | list[str]) -> None:
    """Now, and not when the training is over."""
    from capkit.studies.catalogue import STUDIES
    from capkit.studies.plan import labelled

    if isinstance(recipes, str) and recipes in STUDIES:
        recipes = STUDIES[recipes][0]
    labels = [label for label, *_ in labelled(recipes, "recipes")]
    if against not in labels:
        raise unknown_name("recipe for --against", against, labels)


@app.command()
def predict(
    run: Annotated[Path, typer.Argument(help="A run folder.")],
    images: Annotated[list[Path], typer.Argument(help="Folders, photographs, or one table.")],
    out: Annotated[Path, typer.Option(help="The CSV file to write.")],
    column: Annotated[str | None, typer.Option(help="A table's column of photographs.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Write over an earlier file.")] = False,
) -> None:
    """Grade photographs. The exit status is 1 if any could not be read; the rest are graded."""
    from capkit.data.photographs import find_photographs
    from capkit.data.readers.workbooks import WORKBOOKS
    from capkit.runs.pictures import PROBABILITY
    from capkit.utils.spreadsheets import write_csv

    with _one_message():
        if out.suffix.lower() in WORKBOOKS:
            raise ValueError(f"predict writes a CSV file, so name it {out.with_suffix('.csv')}.")
        model = capkit.open_run(run)
        if out.exists() and (not replace or out.resolve() in map(Path.resolve, images)):
            advice = "." if replace else ", or pass --replace."
            raise FileExistsError(f"{out} exists, and may hold your work. Choose another{advice}")
        out.parent.mkdir(parents=True, exist_ok=True)
        given: Path | list[Path] = images[0]
        if len(images) > 1:  # an absent file then gets its row, like any that cannot be read
            given = [one for p in images for one in (find_photographs(p) if p.is_dir() else [p])]
        table = model.predict(given, column=column)
        table = table.assign(**{name: table.get(name, "") for name in ("warning", "error")})
        digits = dict.fromkeys(table.filter(regex=PROBABILITY), 6)
        with replacing(out) as draft:
            write_csv(table.round(digits), draft)
    graded, marked = table[next(iter(model.grade_names))].count(), (table["warning"] != "").sum()
    typer.echo(
        f"Graded {graded} of {len(table)} photographs into {out}. There is a warning on {marked}. "
        "Not for diagnosis."
    )
    raise typer.Exit(1 if (table["error"] != "").any() else 0)


@app.command()
def audit(data: Annotated[str, typer.Argument(help=DATA_HELP)], loading: Loading = None) -> None:
    """Count a data set, and name its faults. The exit status is 1 if any would stop training."""
    with _one_message():
        report = capkit.audit(data, **_parse(loading or []))
    typer.echo(str(report))
    raise typer.Exit(0 if report.trainable else 1)


@app.command()
def fetch(name: Annotated[str, typer.Argument(help="idrid or zenodo-dr-7.")]) -> None:
    """Download a data set to $CAPKIT_DATA. For one that needs an account, print the steps."""
    with _one_message():
        typer.echo(f"{name} is in {capkit.fetch(name)}\n{capkit.load(name)!r}")


@app.command("run-lessons")
def run_lessons(
    out: Annotated[Path, typer.Option(help="The folder for the notebooks and their runs.")],
    which: Annotated[
        list[str] | None, typer.Argument(help="Numbers or files; all if none.")
    ] = None,
    parameters: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Such as PRESET=smoke.")
    ] = None,
    solutions: Annotated[bool, typer.Option(help="Also run the exercises' solutions.")] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Run in an empty folder: resume no run, and keep none.")
    ] = False,
    cell_seconds: Annotated[
        int | None, typer.Option(min=1, help="Fail if a cell takes longer. By default, no limit.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a notebook in OUT even if it was edited.")
    ] = False,
) -> None:
    """Execute lessons with papermill. An unknown parameter, or a bad value, is an error.

    The runs that a lesson keeps go to OUT/runs, and the same command again resumes them.
    """
    from capkit.course.runner import check_run, run_lesson

    resumes = "" if fresh else f" The same command resumes the runs in {out / 'runs'}."
    options: dict[str, Any] = {"solutions": solutions, "fresh": fresh, "cell_seconds": cell_seconds}
    with _one_message(interrupted=resumes):
        chosen = [find_lesson(name) for name in which or []] or lessons()
        values = _parse(parameters or [])
        for lesson in chosen:
            check_run(lesson, out / lesson.name, values, overwrite)
        for lesson in chosen:
            started = time.perf_counter()
            run_lesson(lesson, out / lesson.name, values, overwrite=overwrite, **options)
            typer.echo(f"{lesson.name} passed in {time.perf_counter() - started:.0f} s")


def _parse(pairs: list[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        key = key.replace("-", "_")
        if not equals:
            raise ValueError(f"A setting is written key=value, not {pair!r}.")
        if key in ("recipe", "data", "source", "out", "on_epoch", "whole", "lenient"):
            raise ValueError(f"{key} cannot be given as key=value: see --help.")
        try:
            settings[key] = json.loads(WORDS.get(text.lower(), text))
        except ValueError:
            try:
                settings[key] = float(text)  # such as .5, which is not JSON
            except ValueError:
                settings[key] = text
        if key in OFFER_NONE and settings[key] is None:
            settings[key] = "none"
        elif key in NAMES and type(settings[key]) in (int, float):
            settings[key] = text
    return settings


@contextmanager
def _one_message(interrupted: str = "") -> Iterator[None]:
    """Show a warning or a refusal as its message alone. `interrupted` is advice after Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # on Windows, a pipe takes few alphabets
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings():
        warnings.showwarning = lambda text, *_, **__: typer.echo(f"Warning: {text}", err=True)
        try:
            with memory_advice():
                yield
        except (ValueError, OSError, FloatingPointError, MemoryError) as error:
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(1) from None
        except KeyboardInterrupt:
            typer.echo(f"Interrupted.{interrupted}", err=True)
            raise typer.Exit(130) from None
