"""Train what the records lack: python train.py paper folds --runs FOLDER

A finished run becomes one small file of answers without labels, which `score.py` reads. The same
command goes on after an interruption.
"""

import argparse
import json
import multiprocessing
import shutil
import sys
import time
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from protocol import AUTOENCODERS, EARLY, SCALES, WARMUP, Job, first_epochs, other_clinic
from sklearn.decomposition import PCA

import capkit
from capkit.runs.config import configure
from capkit.runs.devices import device_name
from capkit.runs.inputs import as_pixels
from capkit.runs.predictions import answers, graded_table
from capkit.utils.storage import replacing

Arrays = dict[str, np.ndarray]
SPLITS = ("train", "validation", "test")
CURVES = ("qwk", "accuracy", "macro_f1", "auc_ovr")
LATENT_EPOCHS = (0, 2, 9, 19, 39)  # the prior is fitted to the latents of epoch 9
COMPONENTS = 16


def answered(table: pd.DataFrame, part: str, when: int | str) -> Arrays:
    """Logarithms, because float16 would round every sure answer to 1, and AUC ranks them."""
    arrays = {f"{part}/photographs": np.array([Path(path).stem for path in table["path"]])}
    for task in table.columns.intersection(["dr", "dme"]):
        logarithms = np.log(answers(table, task)[1].clip(1e-30))
        arrays[f"{part}/{task}/{when}"] = logarithms.astype(np.float16)
    return arrays


def scored(table: pd.DataFrame, part: str) -> dict[str, float]:
    scores = {
        t: capkit.score(*answers(table, t)) for t in table.columns.intersection(["dr", "dme"])
    }
    return {f"{part}_{task}_{name}": scores[task][name] for task in scores for name in CURVES}


def reduced(latents: torch.Tensor, when: int | str) -> Arrays:
    """The leading principal components, and as many coordinates as they are."""
    z = latents.numpy()
    pca = PCA(COMPONENTS, svd_solver="full").fit(z)
    return {
        f"components/{when}": pca.transform(z).astype(np.float16),
        f"explained/{when}": pca.explained_variance_ratio_,
        f"coordinates/{when}": z[:, :COMPONENTS].astype(np.float16),
    }


class Watcher:
    """Writes what it sees of an epoch to a file, so that an interruption loses none."""

    def __init__(self, job: Job, epochs: int, folder: Path) -> None:
        self.job, self.epochs, self.folder = job, epochs, folder
        self.is_first = job.seed == 0 and not job.fold  # this run of an arm is recorded in detail
        self.keeps_latents = self.is_first and job.fold is None and job.arm in AUTOENCODERS
        folder.mkdir(parents=True, exist_ok=True)

    def __call__(self, snapshot: capkit.Snapshot) -> None:
        epoch, done, arm = snapshot.epoch, snapshot.epoch + 1, self.job.arm
        parts, kept = {}, set()
        if done in (1, self.epochs):
            parts["train"] = "train"
        if done == 1 and self.job.recipe == "joint":  # Fig. 3a
            kept.add("train")
        if self.is_first and arm in ("daw", "ce") and (done == 1 or self.is_due(done, 20)):
            parts["train"] = "train"  # the order in which eyes are learned
            kept.add("train")
        if arm in ("joint", "ce", "detach-daw") and (done == 1 or self.is_due(done, 5)):  # Fig. 3b
            parts |= {"home": "test", "away": other_clinic()}
            if done == round(EARLY * self.epochs) and arm != "detach-daw":
                kept |= {"home", "away"}
        arrays, scores = {}, {"epoch": epoch}
        for part, data in parts.items():
            table = snapshot.predictions(data)
            scores |= scored(table, part)
            arrays |= answered(table, part, epoch) if part in kept else {}
        if self.keeps_latents and epoch in LATENT_EPOCHS:
            arrays |= reduced(torch.cat([snapshot.outputs(s)["latent"] for s in SPLITS]), epoch)
        if parts or arrays:
            with replacing(self.folder / f"epoch-{epoch}.npz") as draft:
                np.savez(draft, scores=json.dumps(scores), **arrays)

    def is_due(self, done: int, times: int) -> bool:
        return done % max(1, self.epochs // times) == 0

    def gathered(self) -> tuple[Arrays, pd.DataFrame]:
        arrays, scores = {}, []
        for file in self.folder.glob("epoch-*.npz"):
            arrays |= dict(np.load(file))
            scores.append(json.loads(arrays.pop("scores").item()))
        return arrays, pd.DataFrame(scores)


@torch.no_grad()
def inside(run: capkit.Run, in_detail: bool) -> Arrays:
    """Of an autoencoder: its error on the test split and, in detail, its latents and its prior."""
    device, method = capkit.choose_device(), run.method
    table = pd.concat(run.table[run.table["split"] == split] for split in SPLITS)
    z = run.outputs(table["path"], cached=True)["latent"]
    is_train, is_test = (torch.tensor((table["split"] == s).to_numpy()) for s in ("train", "test"))
    pictures, mean = run.inputs("test"), run.inputs("train").mean(0)
    decoder = run.module().method.decoder.to(device)
    rebuilt = torch.cat([decoder(part.to(device)).cpu() for part in z[is_test].split(16)])
    arrays = {
        "errors/decoder": (rebuilt - pictures).square().mean((1, 2, 3)).numpy(),
        "errors/mean": (mean - pictures).square().mean((1, 2, 3)).numpy(),
    }
    if in_detail:
        grades = torch.tensor(table["dr"].to_numpy())
        centres = torch.stack([z[is_train & (grades == grade)].mean(0) for grade in range(5)])
        arrays["decoded"] = as_pixels(decoder(centres.to(device)))[:, ::2, ::2]
        arrays |= {f"prior/{name}": value.numpy() for name, value in method.prior.named_buffers()}
        arrays["latents/photographs"] = np.array([Path(path).stem for path in table["path"]])
        arrays["latents/splits"] = table["split"].to_numpy(str)
        arrays |= reduced(z, "kept")
    return arrays


def record(job: Job, runs: Path, records: Path, deadline: float, overrides: dict) -> str:
    def stop_when_late(_: object = None) -> None:
        if time.time() > deadline:
            raise TimeoutError

    stop_when_late()
    chosen, folder = job.settings | overrides, runs / job.name
    watcher = Watcher(
        job, configure(job.recipe, "paper", **chosen).settings.epochs, folder / "seen"
    )
    chosen |= {"out": folder / "run", "watch": watcher, "on_epoch": stop_when_late}
    run = capkit.train(
        job.recipe, job.data(), preset="paper", seed=job.seed, progress=False, **chosen
    )

    arrays, curves = watcher.gathered()
    clinic = other_clinic()
    away = run.method.probabilities(run.outputs(clinic.table["path"], cached=True))
    arrays |= answered(run.predictions.query("split == 'test'"), "home", "kept")
    arrays |= answered(graded_table(away, run.grade_names, clinic), "away", "kept")
    if job.fold is None and hasattr(run.method, "decoder"):
        arrays |= inside(run, watcher.keeps_latents)
    history = run.history.merge(curves, "left", on="epoch").astype(np.float32)
    facts = {name: run.config[name] for name in ("settings", "hardware", "versions")}
    facts |= {"kept_epoch": run.best_epoch, "card": device_name(capkit.choose_device())}
    arrays |= {"history": history.to_numpy().T, "columns": np.array(history.columns, str)}

    file = records / f"{job.name}.npz"
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as draft:
        np.savez_compressed(draft, facts=json.dumps(facts), **arrays)
    if job.fold is not None:  # their weights would come to 10 GB
        shutil.rmtree(folder)
    return f"{job.name}: {history['seconds'].sum():.0f} s"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scales", nargs="+", choices=list(SCALES))
    parser.add_argument("--runs", type=Path, required=True, help="for checkpoints and weights")
    parser.add_argument("--records", type=Path, default=Path(__file__).parent)
    parser.add_argument("--arms", nargs="+", help="only these")
    parser.add_argument("--workers", type=int, default=1, help="runs at once, for a large GPU")
    parser.add_argument("--minutes", type=float, default=np.inf, help="then save, and stop")
    parser.add_argument("--rehearse", type=json.loads, default={}, help="settings, as JSON")
    parser.add_argument("--stop-after", type=int, help="epochs of cap-wae's preset, for a CPU")
    given = parser.parse_args()
    if given.rehearse and given.records == parser.get_default("records"):
        parser.error("A rehearsal needs its own --records.")
    deadline = time.time() + 60 * given.minutes
    jobs = [job for scale in given.scales for job in SCALES[scale]()]
    jobs = [job for job in jobs if job.arm in (given.arms or [job.arm])]
    overrides = given.rehearse
    if given.stop_after is not None:
        if given.scales != ["paper"] or given.arms != ["cap-wae"] or given.stop_after <= WARMUP:
            parser.error(f"--stop-after needs `paper --arms cap-wae`, and over {WARMUP} epochs.")
        jobs, overrides = jobs[:1], overrides | first_epochs(given.stop_after)
    jobs = [job for job in jobs if not (given.records / f"{job.name}.npz").exists()]

    threads = max(1, torch.get_num_threads() // given.workers)
    spawn, left = multiprocessing.get_context("spawn"), 0  # CUDA cannot be forked
    with ProcessPoolExecutor(given.workers, spawn, torch.set_num_threads, (threads,)) as pool:
        places = (given.runs, given.records, deadline, overrides)
        work = {pool.submit(record, job, *places): job for job in jobs}
        for done in as_completed(work):
            error = done.exception()
            left += error is not None
            if not isinstance(error, TimeoutError):
                print(f"{work[done].name}: {error!r}" if error else done.result(), flush=True)
    if left:
        sys.exit(f"{left} runs are unfinished. The same command goes on.")


if __name__ == "__main__":
    main()
