"""Run what a study lacks, and lose nothing to a failure or a kill."""

import json
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from threading import RLock, Thread
from typing import Any

import loky
import pandas as pd
import torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from capkit.data.cache import Photographs, cached_photographs
from capkit.data.catalogue import Source, load
from capkit.data.dataset import Dataset
from capkit.method import Method
from capkit.runs import folder as files
from capkit.runs import identity
from capkit.runs.devices import choose_device
from capkit.runs.folder import RunFolder
from capkit.runs.hardware import launched
from capkit.runs.leaks import refuse_known
from capkit.runs.run import Run
from capkit.runs.stems import new_stem
from capkit.runs.train import train, train_run
from capkit.studies.catalogue import named_design
from capkit.studies.plan import Cell, Design, Entries, cells_of, dealt_again, fold_of
from capkit.studies.records import Record, StudyFolder, scored
from capkit.studies.results import Study
from capkit.utils import exact_json
from capkit.utils.messages import progress_bar
from capkit.zoo.recipes import RECIPES

RUNS_PER_WORKER = 6  # starting another process takes as long as a few small runs


def study(
    recipes: Entries,
    data: Entries = None,
    *,
    out: str | Path | None = None,
    preset: str = "laptop",
    grid: Mapping[str, Iterable[Any]] | None = None,
    seeds: int | Iterable[int] | None = None,
    folds: int | None = None,
    repeated: bool | None = None,
    external: Entries = None,
    keep_weights: bool | None = None,
    progress: bool = True,
    **settings: Any,
) -> Study:
    """Train each recipe on each data set with each seed, and compare them.

    All is checked before anything trains. Frozen runs on a CPU are spread over its cores.

    Parameters
    ----------
    recipes : str, list or dict
        Recipes and `Method` classes, or a dict from labels to them. An entry may be a pair with
        its own settings, as in ("ce", {"lr": 0.01}). Or one named study: "cap-wae-table-2" or -3,
        "detach-table-1" to -4, or a recorded one such as "lesions-test".
    data : optional
        What `load` takes, or data sets, listed in the same ways, as in
        ("idrid", {"test": "zenodo-dr-7"}). By default, simulated eyes.
    out : str or Path, optional
        The study's folder. The same call again skips finished runs, resumes an interrupted one and
        tries failed ones again. Changed settings, data or code under an old label are refused.
    preset : {"laptop", "smoke", "paper"}
        As in `train`.
    grid : dict of str to list, optional
        Settings of `train`, each with the values to try. A recipe is trained at every combination
        of those that act on it, under a label such as "daw gamma_end=0.5". Each setting gets a
        column in the study's tables.
    seeds : int or list of int, optional
        How many, or which. By default 3.
    folds : int, optional
        Cross-validate, with patients and copies together. A given test split is in no fold.
    repeated : bool, optional
        True has each seed deal the folds afresh, so that the luck of one deal averages out.
    external : optional
        Other data sets, which every run grades whole.
    keep_weights : bool, optional
        False deletes each run's weights once it is scored.
    progress : bool
        Whether to show a progress bar.
    **settings
        Of `train`, for every recipe.

    Returns
    -------
    Study

    Examples
    --------
    >>> import capkit
    >>> data = capkit.load("simulated", n=20)
    >>> capkit.study(["ce", "corn"], data, preset="smoke", frozen=True, seeds=2, progress=False)
    A study of 4 finished runs and 0 failed.
    >>> quick = {"preset": "smoke", "frozen": True, "seeds": 1, "progress": False}
    >>> found = capkit.study(["ce", "daw"], data, grid={"gamma_end": [0.5, 1]}, **quick)
    >>> found.differences("ce")[["recipe", "gamma_end"]].values.tolist()
    [['daw gamma_end=0.5', 0.5], ['daw gamma_end=1.0', 1.0]]
    """
    if launched():
        raise ValueError("Start a study once for each GPU, with one --out, and without a launcher.")
    asked = dict(data=data, seeds=seeds, folds=folds, external=external, keep_weights=keep_weights)
    asked |= {"repeated": repeated, "grid": grid}
    given: dict[str, Any] = {key: value for key, value in asked.items() if value is not None}
    if isinstance(recipes, str) and recipes not in RECIPES:
        design = named_design(recipes, preset, given, settings)
    else:
        design = Design(recipes, settings=settings, **given)
    folder = StudyFolder(RunFolder.temporary() if out is None else RunFolder(out))
    folder.check(may_be_new=True)
    cells = _under_earlier_labels(cells_of(design, preset), folder)
    _refuse_other_runs(cells, folder)
    _refuse_known_external(cells)
    folder.begin()

    found = Study(folder)
    try:
        _run_all(cells, folder, design.keep_weights, progress)
    finally:
        folder.publish(found.table, found.failures)
    for cell in cells:
        if error := (folder.record(cell) or {}).get("error"):
            warnings.warn(f"{cell} failed: {error}", stacklevel=2)
    return found


def rerun(
    row: Mapping[str, Any],
    data: Dataset | Source | None = None,
    *,
    method: type[Method] | None = None,
) -> Run:
    """Train a row of a study's table again, on as many threads as it had, and in float32 if it was.

    Parameters
    ----------
    row : Series or dict
        A row of `Study.table`, or of a recorded table.
    data : Dataset or DataFrame, optional
        The same one, if the study was handed one.
    method : subclass of Method, optional
        The same class, if it is your own.

    Returns
    -------
    Run

    Examples
    --------
    >>> import capkit
    >>> data = capkit.load("simulated", n=20)
    >>> row = capkit.study("ce", data, preset="smoke", seeds=1, progress=False).table.iloc[0]
    >>> capkit.rerun(row, data)
    ce on simulated: tiny, 96 px, preset smoke, seed 0
    """
    if data is None:
        if not isinstance(row["source"], str) or not row["source"]:
            raise ValueError(f"{row['data']} was not loaded by name or path: pass it as data.")
        data = row["source"]
    if not isinstance(data, Dataset):
        data = load(data, **json.loads(row["loading"]))
    elif pd.notna(row["fold"]):
        data = fold_of(data, int(row["folds"]), int(row["fold"]))
    if pd.notna(row.get("repeated")) and row["repeated"]:
        data = dealt_again(data, int(row["folds"]), int(row["fold"]), int(row["seed"]))
    chosen = {
        "preset": row["preset"],
        "seed": int(row["seed"]),
        **exact_json.loads(row["settings"]),
    }
    # A preset's defaults may have changed since, and the row says what they were.
    chosen.setdefault("encoder", row["encoder"])
    if row["best_epoch"] < row["epochs"] - 1:
        chosen.setdefault("keep", "best")
    if row.get("precision") == "fp32":  # any machine has it, and "auto" might now choose half
        chosen.setdefault("precision", "fp32")
    with _threads(int(row["threads"])):
        return train(method or row["trained"], data, progress=False, **chosen)


@contextmanager
def _threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def _run_all(cells: Sequence[Cell], folder: StudyFolder, keep: bool, progress: bool) -> None:
    """A lock on each run lets any number of processes work through the same list."""
    waiting = {order: cell for order, cell in enumerate(cells) if not _done(cell, folder)}
    small = {order: cell for order, cell in waiting.items() if _is_small(cell)}
    _compute_features(small.values(), progress)
    workers = min(torch.get_num_threads() - 1, len(small) // RUNS_PER_WORKER)
    counts = {"initial": len(cells) - len(waiting), "total": len(cells)}

    with progress_bar(None, "Runs", progress, **counts) as bar, ExitStack() as stack:
        if workers > 0:
            theirs, _ours = map(stack.enter_context, Pipe(duplex=False))
            pool = loky.ProcessPoolExecutor(
                workers, initializer=_end_with, initargs=(theirs,), env={"OMP_NUM_THREADS": "1"}
            )
            stack.callback(pool.shutdown, kill_workers=True)
            for _ in range(workers):
                pool.submit(_help_with, small, folder, keep)
        # Leave other processes the runs that they have begun, and wait for those last.
        for blocking in (False, True):
            for order, cell in enumerate(cells):
                if order in waiting:
                    bar.set_postfix_str(str(cell))
                    with _threads(1 if order in small else torch.get_num_threads()):
                        if _attend(cell, order, folder, keep, blocking):
                            del waiting[order]
                            bar.update()


def _end_with(pipe: Connection) -> None:
    """End this worker when the first process ends, even by a kill, and so closes the pipe."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            pipe.recv()
        os._exit(1)

    Thread(target=watch, daemon=True).start()


def _help_with(cells: Mapping[int, Cell], folder: StudyFolder, keep: bool) -> None:
    """A worker's whole job. Whatever it leaves undone, the first process does."""
    tqdm.set_lock(RLock())  # its usual lock is a semaphore, which a killed worker would leak
    for order, cell in cells.items():
        _attend(cell, order, folder, keep, blocking=False)


def _is_small(cell: Cell) -> bool:
    """A second thread gains such a run little, so each gets a core. A user's class stays here."""
    settings = cell.config.settings
    on_cpu = choose_device(settings.device).type == "cpu"
    return settings.frozen and on_cpu and cell.config.is_built_in


def _compute_features(cells: Iterable[Cell], progress: bool) -> None:
    """Once, and with every thread, before the runs that share them begin."""
    needed = {}
    for cell in cells:
        s = cell.config.settings
        for part in (cell.part, *cell.external):
            needed[s.encoder, s.weights, s.size, s.pooling, part.label] = (s, part.data)
    for settings, data in needed.values():
        with suppress(Exception):  # the runs will meet the same fault, and record it
            photographs = cached_photographs(data.table["path"], settings.size, data.crop, progress)
            every_row = torch.arange(len(photographs))
            new_stem(settings).fit(photographs, every_row, torch.device("cpu"), progress)


def _attend(cell: Cell, order: int, folder: StudyFolder, keep: bool, blocking: bool) -> bool:
    """Train and record one run. False if another process has it."""
    out = folder.path / folder.place(cell)
    out.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(out.with_name(f".{out.name}.lock")).acquire(blocking=blocking)
    except Timeout:
        return False
    with lock:
        if _done(cell, folder):
            return True
        arm, part = cell.arm, cell.part
        key = {"data": part.label, "recipe": arm.label, "seed": cell.seed, "fold": part.fold}
        record: Record = {"key": key, "order": order, "external": _external(cell)}
        if arm.point:
            record["grid"] = arm.point
        try:
            record |= scored(cell, train_run(cell.config, part.data, out))
        except Exception as error:  # whatever one run raises, the others go on
            record["error"] = f"{type(error).__name__}: {error}"
        folder.write_record(cell, record)
        if not keep and "error" not in record:
            for name in (files.WEIGHTS, files.FROZEN_ENCODER, files.FAMILIAR):
                (out / name).unlink(missing_ok=True)
    return True


def _done(cell: Cell, folder: StudyFolder) -> bool:
    return "rows" in (folder.record(cell) or {})


def _external(cell: Cell) -> dict[str, str]:
    return {
        part.label: identity.fingerprint(part.data, part.data.tasks, _photographs(part.data, cell))
        for part in cell.external
    }


def _photographs(data: Dataset, cell: Cell) -> Photographs:
    return cached_photographs(data.table["path"], cell.config.settings.size, data.crop)


def _under_earlier_labels(cells: list[Cell], folder: StudyFolder) -> list[Cell]:
    """Data that were renamed since an earlier call go on under the label that they had."""
    labels, renamed = {cell.part.label for cell in cells}, {}
    earlier = {}
    for record in folder.records():
        if record["key"]["data"] not in labels and "rows" in record:
            data = RunFolder(folder.path / record["folder"]).config()["data"]
            if data["name"] == record["key"]["data"]:  # a label that the user chose is meant
                earlier[data["fingerprint"]] = data["name"]
    if not earlier:
        return cells
    for cell in {(cell.part.label, cell.arm.label): cell for cell in reversed(cells)}.values():
        data = cell.part.data
        if cell.part.label == data.name and not folder.siblings(cell):
            contents = identity.fingerprint(data, cell.config.tasks(data), _photographs(data, cell))
            if contents in earlier:
                renamed[cell.part.label] = earlier[contents]
    return [
        replace(cell, part=replace(cell.part, label=renamed.get(cell.part.label, cell.part.label)))
        for cell in cells
    ]


def _refuse_known_external(cells: Sequence[Cell]) -> None:
    pairs = {(c.config.settings.start_from, p.label): p for c in cells for p in c.external}
    for (first, _), part in pairs.items():
        if first and RunFolder(first).has(files.SPLIT):
            refuse_known(RunFolder(first), part.data.table["path"], "external")


def _refuse_other_runs(cells: Sequence[Cell], folder: StudyFolder) -> None:
    """Finished runs are skipped, and averaged by label, so they had better be those asked for."""
    on_data = {cell.part.label: cell for cell in cells}
    siblings = {label: folder.siblings(cell) for label, cell in on_data.items()}
    for label, cell in on_data.items():
        if any(("fold" in run.name) != (cell.part.fold is not None) for run in siblings[label]):
            raise FileExistsError(
                f"{folder.path} cannot hold runs on {label} both with folds and without. "
                "Choose another folder."
            )
    for cell in {(c.arm.label, c.part.label, c.part.fold): c for c in cells}.values():
        own = folder.path / folder.place(cell)
        fold = own.name.partition("fold")[2]
        others = [
            RunFolder(run)
            for run in siblings[cell.part.label]
            if run.parent == own.parent and run.name.partition("fold")[2] == fold
        ]
        for there in others:  # whatever their seeds
            seed, part, data = there.config()["seed"], cell.part, cell.part.data
            if part.repeated and part.folds and part.fold is not None:
                data = dealt_again(data, part.folds, part.fold, seed)
            wanted = identity.describe(cell.config, data, _photographs(data, cell))
            there.refuse_another_run(wanted | {"seed": seed})
    for cell in cells:
        record = folder.record(cell) or {}
        if "rows" in record and not _external(cell).items() <= record["external"].items():
            raise FileExistsError(f"{cell} was scored on other external sets. Use another folder.")
