"""Train the runs that the records lack: python train.py ablation long short --runs FOLDER

A finished run becomes one small file of answers, without the true grades, which `score.py` reads.
The same command carries on after an interruption, and several may share one FOLDER.
"""

import argparse
import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from filelock import FileLock, Timeout
from protocol import EARLY, EXPERIMENTS, Job, jobs, other_clinic
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

import capkit
from capkit.runs.config import configure
from capkit.runs.devices import device_name
from capkit.runs.inputs import as_pixels
from capkit.runs.predictions import answers, graded_table
from capkit.schedule import best_epoch
from capkit.utils.storage import replacing

Arrays = dict[str, np.ndarray]
RECORDS = Path(__file__).parent / "records"
SPLITS = ("train", "validation", "test")
CURVES = ("qwk", "accuracy", "macro_f1", "auc_ovr")
LATENT_EPOCHS = (0, 2, 9, 19)  # the prior is fitted to the latents of epoch 9
FIG_3B = ("canet", "joint", "ce", "detach-ce", "detach-daw")  # watched in both clinics
COMPONENTS = 16


def names(table: pd.DataFrame) -> np.ndarray:
    return np.array([Path(path).stem for path in table["path"]])


def answered(table: pd.DataFrame, part: str, when: int | str) -> Arrays:
    """Logarithms, because float16 would round every sure answer to 1, and AUC ranks them."""
    arrays = {f"{part}/photographs": names(table)}
    for task in table.columns.intersection(["dr", "dme"]):
        logarithms = np.log(answers(table, task)[1].clip(1e-30))
        arrays[f"{part}/{task}/{when}"] = logarithms.astype(np.float16)
    return arrays


def scored(table: pd.DataFrame, part: str) -> dict[str, float]:
    tasks = table.columns.intersection(["dr", "dme"])
    scores = {task: capkit.score(*answers(table, task)) for task in tasks}
    return {f"{part}_{task}_{name}": scores[task][name] for task in tasks for name in CURVES}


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
    """Writes what it sees of an epoch to a file, so that an interruption loses none of it."""

    def __init__(self, job: Job, epochs: int, folder: Path) -> None:
        self.job, self.epochs, self.folder = job, epochs, folder
        folder.mkdir(parents=True, exist_ok=True)

    def __call__(self, snapshot: capkit.Snapshot) -> None:
        epoch, arrays, scores = snapshot.epoch, {}, {"epoch": snapshot.epoch}
        for part, keep_answers in self.wanted(epoch + 1).items():
            data = other_clinic() if part == "away" else {"home": "test"}.get(part, part)
            table = snapshot.predictions(data)
            scores |= scored(table, part)
            if keep_answers:
                arrays |= answered(table, part, epoch)
        if self.job.fold is None and self.job.arm == "cap-wae" and epoch in LATENT_EPOCHS:
            arrays |= reduced(torch.cat([snapshot.outputs(s)["latent"] for s in SPLITS]), epoch)
        with replacing(self.folder / f"epoch-{epoch}.npz") as draft:
            np.savez(draft, scores=json.dumps(scores), **arrays)

    def wanted(self, done: int) -> dict[str, bool]:
        """The parts to score after `done` epochs, and whether to keep their answers too."""
        job, parts = self.job, {}
        if done == self.epochs:
            parts["train"] = False
        if done == 1 and job.recipe == "joint":  # Fig. 3a
            parts["train"] = True
        if job.experiment == "long":  # any epoch may turn out to be the best on validation
            parts["home"] = True
        elif job.arm in ("daw", "ce") and job.fold == 0:  # the order in which images are learned
            parts["train"] = True
        is_fifth = done == 1 or done % max(1, self.epochs // 5) == 0
        if is_fifth and job.experiment != "long" and job.arm in FIG_3B:
            parts |= dict.fromkeys(("home", "away"), done == round(EARLY * self.epochs))
        return parts

    def gathered(self) -> tuple[Arrays, pd.DataFrame]:
        arrays, scores = {}, []
        for file in self.folder.glob("epoch-*.npz"):
            arrays |= dict(np.load(file))
            scores.append(json.loads(arrays.pop("scores").item()))
        return arrays, pd.DataFrame(scores)


@torch.no_grad()
def mechanisms(run: capkit.Run) -> Arrays:
    """What the network makes of the held-out images: their latents, label widths and decoding."""
    method, pictures = run.method, run.inputs("test")
    outputs = run.outputs(run.table.query("split == 'test'")["path"], cached=True)
    arrays = {"home/latent": outputs["latent"].half().numpy()}
    if not isinstance(method, capkit.CapWae):
        return arrays
    if "log_variance" in outputs:  # a VAE's latents are draws around those means
        arrays["home/log_variance"] = outputs["log_variance"].half().numpy()
    if (sigma := method.sigma(outputs)) is not None:
        arrays["home/sigma"] = sigma.half().numpy()
    for name in ("loc", "shape", "left", "right"):
        arrays[f"prior/{name}"] = getattr(method.prior, name).numpy()
    guesses = {"decoder": method.decode(outputs["latent"]), "mean": run.inputs("train").mean(0)}
    for name, guess in guesses.items():
        arrays[f"errors/{name}"] = (guess - pictures).square().mean((1, 2, 3)).numpy()
    return arrays


@torch.no_grad()
def projections(run: capkit.Run) -> Arrays:
    """Every image of the run on a plane, by PCA and by t-SNE, as in CAP-WAE's Fig. 2."""
    method, table = run.method, pd.concat(run.table[run.table["split"] == s] for s in SPLITS)
    outputs = run.outputs(table["path"], cached=True)
    z = outputs["latent"].numpy()
    pca = PCA(2, svd_solver="full").fit(z)
    arrays = {
        "latents/pca": pca.transform(z),
        "latents/tsne": TSNE(perplexity=min(30, len(z) / 4), random_state=0).fit_transform(z),
        "latents/dr": outputs["dr"].log_softmax(1).numpy(),
    }
    if isinstance(method, capkit.CapWae):
        torch.manual_seed(0)
        arrays["latents/prior"] = pca.transform(method.prior.distribution.sample((500,)).numpy())
        if (sigma := method.sigma(outputs)) is not None:
            arrays["latents/sigma"] = sigma.numpy()
    arrays = {name: values.astype(np.float16) for name, values in arrays.items()}
    arrays |= {"latents/photographs": names(table), "latents/splits": table["split"].to_numpy(str)}
    return arrays | reduced(outputs["latent"], "kept")


def decoded_centres(run: capkit.Run) -> np.ndarray:
    """What the decoder draws from each grade's mean latent, which is no one's eye."""
    table = run.table.query("split == 'train'")
    z, grades = run.outputs(table["path"], cached=True)["latent"], torch.tensor(table["dr"].values)
    centres = torch.stack([z[grades == grade].mean(0) for grade in grades.unique()])
    return as_pixels(run.method.decode(centres))[:, ::2, ::2]


def record(job: Job, runs: Path, records: Path, overrides: dict) -> None:
    """Train one run, and store what the tables need of it."""
    settings, folder = job.settings | overrides, runs / job.name
    epochs = configure(job.recipe, "paper", **settings).settings.epochs
    watcher = Watcher(job, epochs, folder / "seen")
    settings |= dict(seed=job.seed, out=folder / "run", watch=watcher, progress=False)
    run = capkit.train(job.recipe, job.data(), preset="paper", **settings)

    arrays, curves = watcher.gathered()
    if job.experiment == "long":  # of all the epochs' answers, only early stopping's are needed
        best = best_epoch(run.history.to_dict("records"))
        arrays = {"home/dr/best": arrays[f"home/dr/{best}"]}
    arrays |= answered(run.predictions.query("split == 'test'"), "home", "kept")
    if run.config["settings"]["keep"] == "last":  # Che et al. also test in another clinic
        clinic = other_clinic()
        away = run.method.probabilities(run.outputs(clinic.table["path"], cached=True))
        arrays |= answered(graded_table(away, run.grade_names, clinic), "away", "kept")
    else:
        arrays |= mechanisms(run)
        if job.fold in (0, None):
            arrays |= projections(run)
        if job.fold is None and job.arm == "cap-wae":
            arrays["decoded"] = decoded_centres(run)
    history = run.history.merge(curves, "left", on="epoch").astype(np.float32)
    arrays |= {"history": history.to_numpy().T, "columns": np.array(history.columns, str)}
    facts = {name: run.config[name] for name in ("settings", "hardware", "versions")}
    facts |= {"kept_epoch": run.best_epoch, "card": device_name(capkit.choose_device())}

    file = records / f"{job.name}.npz"
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as draft:
        np.savez_compressed(draft, facts=json.dumps(facts), **arrays)
    if job.fold is not None:  # their weights would come to 10 GB
        shutil.rmtree(folder)
    print(f"{job.name}: {history['seconds'].sum():.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiments", nargs="+", choices=list(EXPERIMENTS))
    parser.add_argument("--runs", type=Path, required=True, help="for checkpoints and weights")
    parser.add_argument("--records", type=Path, default=RECORDS)
    parser.add_argument("--arms", nargs="+", help="only these")
    parser.add_argument("--rehearse", type=json.loads, default={}, help="settings, as JSON")
    given = parser.parse_args()
    if given.rehearse and given.records == RECORDS:
        parser.error("A rehearsal needs its own --records.")
    for job in (job for name in given.experiments for job in jobs(name)):
        if given.arms and job.arm not in given.arms:
            continue
        (given.runs / job.experiment).mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(given.runs / f"{job.name}.lock", timeout=0):
                if not (given.records / f"{job.name}.npz").exists():
                    record(job, given.runs, given.records, given.rehearse)
        except Timeout:  # another process has it
            continue


if __name__ == "__main__":
    main()
