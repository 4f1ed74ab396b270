"""The command line: a thin shell over the public functions."""

import json
import os
import subprocess
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

import capkit
from capkit.course.lessons import copy_lessons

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
    with _one_message():
        first, *_ = copy_lessons(folder)
    typer.echo(f"The lessons are in {folder}. Begin with {first.name}.")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in a container; Jupyter would refuse
        options.append("--allow-root")
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={folder}", *options]
    command.append(f"--LabApp.default_url=/lab/tree/{first.name}")
    if os.name == "posix":  # so that Ctrl-C and signals reach JupyterLab itself
        os.execv(sys.executable, command)
    raise typer.Exit(subprocess.call(command))


@app.command()
def train(
    recipe: Annotated[str, typer.Argument(help="Such as cap-wae, detach-daw, ce or daw.")],
    out: Annotated[Path, typer.Option(help="The run folder. The same command again resumes.")],
    data: Annotated[str, typer.Option(help="simulated, idrid, auto or a folder.")] = "simulated",
    preset: Annotated[str, typer.Option(help="smoke, laptop or paper.")] = "laptop",
    seed: Annotated[int, typer.Option(help="Sets the validation split and the training.")] = 0,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="Any other setting; may be repeated."),
    ] = None,
    more: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
) -> None:
    """Train a recipe, and print its scores with 95% intervals."""
    with _one_message():
        chosen = {"preset": preset, "seed": seed} | _parse([*(settings or []), *(more or [])])
        try:
            run = capkit.train(recipe, data, out=out, **chosen)
        except KeyboardInterrupt:
            typer.echo("Interrupted. The same command resumes from the last full epoch.", err=True)
            raise typer.Exit(130) from None
        typer.echo(f"{run}\nKept epoch {run.best_epoch} (counted from 0) in {run.folder}")
        for split in run.scores.index.unique("split"):
            table = capkit.compare([run], split, list(run.scores.columns)).droplevel("run")
            typer.echo(f"\n{table.T.rename_axis(index=None, columns=split).to_string()}")
        for note in run.notes:
            typer.echo(note)


def _parse(pairs: list[str]) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for pair in pairs:
        key, equals, text = (part.strip() for part in pair.partition("="))
        key = key.replace("-", "_")
        if not equals:
            raise ValueError(f"A setting is written key=value, not {pair!r}.")
        if key in ("recipe", "data", "out", "on_epoch"):
            raise ValueError(f"{key} cannot be given with --set: see capkit train --help.")
        try:
            settings[key] = json.loads(text.lower().replace("none", "null"))
        except ValueError:
            try:
                settings[key] = float(text)  # such as .5, which is not JSON
            except ValueError:
                settings[key] = text
    return settings


@contextmanager
def _one_message() -> Iterator[None]:
    """Show a warning or a refusal as its message alone."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda text, *_, **__: typer.echo(f"Warning: {text}", err=True)
        try:
            yield
        except (ValueError, OSError, FloatingPointError) as error:
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(1) from None
