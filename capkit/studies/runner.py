"""Run what a study lacks, and lose nothing to a failure or a kill."""

import json
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from threading import RLock, Thread
from typing import Any

import loky
import pandas as pd
import torch
from filelock import FileLock, Timeout
from tqdm import tqdm

from capkit.data.catalogue import Source, load
from capkit.data.dataset import Dataset
from capkit.data.splits import dealt_again, with_test
from capkit.method import Method
from capkit.runs import folder as files
from capkit.runs.devices import choose_device
from capkit.runs.folder import RunFolder
from capkit.runs.hardware import launched
from capkit.runs.run import Run
from capkit.runs.settings import declared
from capkit.runs.stems import new_stem
from capkit.runs.train import train, train_run
from capkit.studies.catalogue import named_study
from capkit.studies.folder import Record, StudyFolder, place
from capkit.studies.plan import Entries, Job, jobs_of
from capkit.studies.results import Study
from capkit.studies.scoring import scored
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
    seeds: int | Iterable[int] = 3,
    folds: int | None = None,
    repeated: bool = False,
    external: Entries = None,
    keep_weights: bool = True,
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
        "detach-table-1" to -4, "recommendation" or "lesions-test".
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
    seeds : int or list of int
        How many, or which.
    folds : int, optional
        Cross-validate, with patients and copies together. A given test split is in no fold.
    repeated : bool
        True has each seed deal the folds afresh, so that no one deal decides the result.
    external : optional
        Other data sets, which every run grades whole.
    keep_weights : bool
        False deletes each run's weights once it is scored.
    progress : bool
        Whether to show a progress bar.
    **settings
        Of `train`, for every recipe.

    Returns
    -------
    Study
        The runs that this call asked for. `open_study` gives all that are in the folder.

    Examples
    --------
    >>> import capkit
    >>> data = capkit.load("simulated", n=20)
    >>> capkit.study(["ce", "corn"], data, preset="smoke", frozen=True, seeds=2, progress=False)
    A study of 4 finished runs and 0 failed.
    """
    if launched():
        raise ValueError("Start a study once for each GPU, with one --out, and without a launcher.")
    asked = {"recipes": recipes, "data": "simulated" if data is None else data}
    if isinstance(recipes, str) and recipes not in RECIPES:
        asked = named_study(recipes, preset, data, settings)
    folder = StudyFolder(RunFolder.temporary() if out is None else RunFolder(out), may_be_new=True)
    asked |= dict(grid=grid, seeds=seeds, folds=folds, repeated=repeated)
    asked["external"] = () if external is None else external
    jobs = jobs_of(preset=preset, settings=settings, **asked)
    _compute_features([job for job in jobs if not folder.is_done(job)], progress)
    folder.claim(jobs)
    try:
        _run_all(jobs, folder, keep_weights, progress)
    finally:
        folder.publish(Study(folder).table, Study(folder).failures)
    for job in jobs:
        if error := (folder.record(place(job)) or {}).get("error"):
            warnings.warn(f"{job} failed: {error}", stacklevel=2)
    return Study(folder, list(map(place, jobs)))


def rerun(
    row: Mapping[str, Any],
    data: Dataset | Source | None = None,
    *,
    method: type[Method] | None = None,
) -> Run:
    """Train a row of a study's table again, on as many threads as it had, and in float32 if it was.

    Pass the same `data` if the study was handed a Dataset or a DataFrame, and the same `method` if
    it is a class of your own.
    """
    if data is None:
        if not isinstance(row["source"], str) or not row["source"]:
            raise ValueError(f"{row['data']} was not loaded by name or path: pass it as data.")
        data = row["source"]
    if not isinstance(data, Dataset):
        data = load(data, **json.loads(row["loading"]))
    elif pd.notna(row["fold"]):
        data = with_test(data, 0, int(row["folds"]), int(row["fold"]))
    if pd.notna(row.get("repeated")) and row["repeated"]:
        data = dealt_again(data, int(row["seed"]), int(row["folds"]), int(row["fold"]))
    # A preset's defaults may have changed since, and the row says what they were.
    chosen = {"encoder": row["encoder"]}
    chosen |= {"keep": "best"} if row["best_epoch"] < row["epochs"] - 1 else {}
    chosen |= {"precision": "fp32"} if row.get("precision") == "fp32" else {}
    chosen = {key: chosen[key] for key in chosen if not (method and key in declared(method))}
    chosen |= {
        "preset": row["preset"],
        "seed": int(row["seed"]),
        **exact_json.loads(row["settings"]),
    }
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


def _run_all(jobs: Sequence[Job], folder: StudyFolder, keep: bool, progress: bool) -> None:
    """A lock on each run lets any number of processes work through the same list."""
    waiting = {order: job for order, job in enumerate(jobs) if not folder.is_done(job)}
    small = {order: job for order, job in waiting.items() if _is_small(job)}
    workers, helping = min(torch.get_num_threads() - 1, len(small) // RUNS_PER_WORKER), []
    counts = {"initial": len(jobs) - len(waiting), "total": len(jobs)}

    with progress_bar(None, "Runs", progress, **counts) as bar, ExitStack() as stack:
        if workers > 0:
            theirs, _ours = map(stack.enter_context, Pipe(duplex=False))
            pool = loky.ProcessPoolExecutor(
                workers, initializer=_end_with, initargs=(theirs,), env={"OMP_NUM_THREADS": "1"}
            )
            stack.callback(pool.shutdown, kill_workers=True)
            helping = [pool.submit(_help_with, small, folder, keep) for _ in range(workers)]
        # Leave other processes the runs that they have begun, and wait for those last.
        for blocking in (False, True):
            for order, job in list(waiting.items()):
                bar.set_postfix_str(str(job))
                with _threads(1 if order in small else torch.get_num_threads()):
                    if _attend(job, order, folder, keep, blocking):
                        del waiting[order]
                        bar.update()
        for error in filter(None, (worker.exception() for worker in helping if worker.done())):
            warnings.warn(
                f"A worker stopped, and this process did its runs: {error!r}", stacklevel=3
            )


def _end_with(pipe: Connection) -> None:
    """End this worker when the first process ends, even by a kill, and so closes the pipe."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            pipe.recv()
        os._exit(1)

    Thread(target=watch, daemon=True).start()


def _help_with(jobs: Mapping[int, Job], folder: StudyFolder, keep: bool) -> None:
    """A worker's whole task. Whatever it leaves undone, the first process does."""
    tqdm.set_lock(RLock())  # its usual lock is a semaphore, which a killed worker would leak
    for order, job in jobs.items():
        _attend(job, order, folder, keep, blocking=False)


def _is_small(job: Job) -> bool:
    """A second thread gains such a run little, so each gets a core. A user's class stays here."""
    settings = job.config.settings
    on_cpu = choose_device(settings.device).type == "cpu"
    return settings.frozen and on_cpu and job.config.is_built_in


def _compute_features(jobs: Iterable[Job], progress: bool) -> None:
    """Once, and with every thread, before the runs that share them begin."""
    firsts = {(job.arm.label, job.part.label): job for job in jobs if _is_small(job)}
    for job in firsts.values():
        if not job.config.settings.start_from:  # whose encoder is in the first run's folder
            stem = new_stem(job.config.settings)
            for part in (job.part, *job.external):
                stem.inputs(job.photographs(part.data), torch.device("cpu"), progress)


def _attend(job: Job, order: int, folder: StudyFolder, keep: bool, blocking: bool) -> bool:
    """Train and record one run. False if another process has it."""
    out = folder.path / place(job)
    try:
        lock = FileLock(out.with_name(f".{out.name}.lock")).acquire(blocking=blocking)
    except Timeout:
        return False
    with lock:
        if folder.is_done(job):
            return True
        key = {
            "data": job.part.label,
            "recipe": job.arm.label,
            "seed": job.seed,
            "fold": job.part.fold,
        }
        record: Record = {"key": key, "order": order, "grid": job.arm.point}
        record["external"] = [part.label for part in job.external]
        try:
            record |= scored(job, train_run(job.config, job.data, out))
        except Exception as error:  # it is recorded and reported, and the other runs go on
            record["error"] = f"{type(error).__name__}: {error}"
        folder.write_record(job, record)
        if not keep and "error" not in record:
            for name in (files.WEIGHTS, files.FROZEN_ENCODER, files.FAMILIAR, files.SEEN):
                (out / name).unlink(missing_ok=True)
    return True
