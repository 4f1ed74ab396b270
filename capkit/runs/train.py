"""From a recipe and a data set to a finished run folder."""

import os
import warnings
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from capkit import __version__
from capkit.clinic.doubts import summarise
from capkit.data.cache import Photographs, cached_photographs
from capkit.data.catalogue import Source, as_dataset
from capkit.data.dataset import Dataset
from capkit.evaluation import score
from capkit.method import Method
from capkit.runs import folder as files
from capkit.runs import identity
from capkit.runs.checkpoints import Checkpoints
from capkit.runs.config import Config, configure
from capkit.runs.devices import device_name
from capkit.runs.folder import RunFolder
from capkit.runs.grader import grade
from capkit.runs.hardware import find_hardware
from capkit.runs.inputs import Inputs
from capkit.runs.leaks import Seen
from capkit.runs.predictions import answers, prediction_table, with_names
from capkit.runs.run import Run
from capkit.runs.snapshot import Snapshot
from capkit.runs.split import Split
from capkit.runs.start_from import first_run, take_weights
from capkit.runs.stems import Stem, new_stem, stored_stem
from capkit.runs.trainer import Examples, RunTrainer
from capkit.schedule import History
from capkit.utils import exact_json
from capkit.utils.messages import progress_bar

OnEpoch = Callable[[pd.DataFrame], object] | None
Watch = Callable[[Snapshot], object] | None
FEWEST_FAMILIAR = 50  # validation images that can stand for the training set


def train(
    recipe: str | type[Method],
    data: Dataset | Source = "simulated",
    *,
    preset: str = "laptop",
    out: str | Path | None = None,
    seed: int = 0,
    progress: bool = True,
    on_epoch: OnEpoch = None,
    watch: Watch = None,
    **settings: Any,
) -> Run:
    """Train a model, keep its best epoch or its last, and score it.

    Training gives up any photograph that shares a patient or a copy with a held-out one, whoever
    made the split. `Run.notes` says how many.

    Parameters
    ----------
    recipe : str or subclass of Method
        The papers' methods are "cap-wae" and "detach-daw". "ce" is plain cross-entropy, and
        the one to try first on your own images is "lesions" for retinas, or else "recommended".
        Others include "daw", "corn", "regression", "joint", "vae-kl", "wae-mmd" and
        "cap-wae-repaired"; a misspelt name gives the nearest ones.
    data : Dataset, str, Path or DataFrame
        A data set, or what `load` takes.
    preset : {"laptop", "smoke", "paper"}
        The size of the run. "laptop" is 7 epochs of ResNet-18, "smoke" takes seconds and downloads
        nothing, and "paper" is the paper's own network and schedule, for a GPU.
    out : str or Path, optional
        The run folder. The same call again resumes an interrupted run, and returns a finished one.
        If the settings, the data or your method's code have changed, it is refused. Without `out`
        the folder is temporary, and `Run.save` keeps it.
    seed : int
        Sets the validation split and the training, never the test split.
    progress : bool
        Whether to show progress bars, which name the device.
    on_epoch : callable, optional
        Called with the history, a DataFrame, after each epoch.
    watch : callable, optional
        Called with a `Snapshot` after each epoch, which grades the training images or another data
        set as the network then stands. A resumed run shows the epochs that it still had to train.
    **settings
        Any of those below, or your own method's keywords. They override the recipe's and the
        preset's, and `run.config["settings"]` shows what applied. One that the others leave
        without effect gives a warning.

    Other Parameters
    ----------------
    task : {"dr", "dme", "both", "all"}
        What to grade. "all" is whatever the data has.
    frozen : bool
        Run the encoder once over every photograph, and train a small network on the cached
        features, for 30 epochs. After the first run, that takes seconds.
    encoder : str
        A timm name, "facebook/dinov2-small" (or -base, -large), "tiny" or "tiny-vit".
    weights : str
        The encoder's: "pretrained", "random" or a file's path.
    size : int
        The side of the picture that the network sees, in pixels.
    fixed_stages : int
        How many of the encoder's leading stages keep their weights.
    pooling : {"last", "stages", "mean-max", "lesions"}
        The encoder's usual vector; its last three stages' means; the last's mean and maximum; or
        those two with the lesion probe's findings.
    start_from : Run, str or Path
        A finished run of the same recipe, encoder and scale, whose model is adapted to these data
        in small steps. A few images of a new clinic are enough. The new folder stands alone.
    augment : {"none", "light", "strong"}
        "light" flips, shifts and recolours. "strong" also turns and zooms.
    epochs, batch_size : int
        Under `accelerate launch`, the batch is that of all the processes together.
    lr, weight_decay, clip : float
        AdamW's learning rate and decay, and the largest norm of the gradient (0 for no limit).
    schedule : {"one-cycle", "constant", "plateau"}
        Of the learning rate. "plateau" cuts it to a fifth when validation QWK stalls.
    patience_fraction : float
        How long "plateau" waits, as a share of the run. It waits 7 epochs at least.
    keep : {"best", "last"}
        The epoch whose weights are kept and scored: that of the best validation QWK, or the last.
        Under DAW the default is "last", so that the curriculum can finish.
    validation_fraction : float
        The share of the training split that is held out, unless the data have their own.
    device : {"auto", "cpu", "cuda", "mps"}
        "auto" is what `choose_device` gives, which obeys the environment's CAPKIT_DEVICE.
    precision : {"auto", "fp32", "bf16", "fp16"}
        Of the network. "auto" is half precision only where that is native.
    loss : {"ce", "daw", "focal", "gce", "soft"}
        Of "ce", "daw", "joint", "detach-daw" and their like.
    gamma_start, gamma_end, gamma_fraction : float
        With `loss="daw"`, γ falls from the first to the second over this share of the run.
    focal_gamma, gce_q : float
        The exponents of those two losses.
    sigma_left, sigma_right : float
        The widths of a soft label below and above the true grade, where they are not learned:
        with `loss="soft"`, `soft_labels="fixed"` or `"anchored"`, or `spreads="fixed"`.
    latent_dim, decoder_width : int
        Of "cap-wae" and the other autoencoders, as are the settings down to `adaptive`.
    divergence : {"mmd", "coordinate-mmd", "kl"}
        What pulls the latents to the prior.
    kernel : {"imq", "rbf"}
        MMD's.
    lambda_reg, lambda_maoc : float
        The weights of that divergence, and of MAOC.
    margin, compactness_weight : float
        MAOC's: see `MaocLoss`.
    prior : {"aggd", "gaussian"}
    prior_fit, prior_shape
        The `method` and `shape` of `AGGD.fit`.
    warmup_fraction : float
        The share of the run that passes before the prior is fitted.
    soft_labels : {"learned", "kl", "anchored", "fixed", "off"}
        Widths from a head, under Eq. 10 or under KL; scaled for each image; fixed; or none.
    ordinal, adaptive : bool
        Whether there is a regression head, and whether the supervised terms' weights are learned.
    remedy : {"weights", "logits", "margins"}
        For rare grades, in "balanced-ce", "logit-adjustment" and "ldam-drw".
    spread : float
        In "regression" and "recommended", the width of the Gaussian about the regressed grade.
    hard_weight, soft_weight, distance, spreads
        In "dgn", "agdgn" and "oldl-…": the weights of plain and of soft cross-entropy; "cad",
        "qfd", "qfd-similarity", "cjs" or "none"; and "fixed", "detached" or "learned" widths.
    ranking_weight : float
        In "mtmr-net", the weight of its ranking loss.

    Examples
    --------
    >>> import capkit
    >>> data = capkit.load("simulated", n=20)
    >>> run = capkit.train("cap-wae", data, preset="smoke", epochs=2, progress=False)
    >>> run
    cap-wae on simulated: tiny, 96 px, preset smoke, seed 0
    >>> len(run.history)
    2
    """
    if watch is not None and not callable(watch):
        raise ValueError(f"watch must be a function that takes a Snapshot, not {watch!r}.")
    config, data = configure(recipe, preset, seed, **settings), as_dataset(data)
    for message in config.remarks(settings, data).values():
        warnings.warn(message, stacklevel=2)
    return train_run(config, data, out, progress, on_epoch, watch)


def train_run(
    config: Config,
    data: Dataset,
    out: str | Path | None,
    progress: bool = False,
    on_epoch: OnEpoch = None,
    watch: Watch = None,
) -> Run:
    """`train`, once its arguments are checked."""
    settings, hardware = config.settings, find_hardware(config.settings)
    if out is None and hardware.processes > 1:
        raise ValueError("Several processes need a run folder that all can read: give out=.")
    if hardware.rank > 0:  # only the first process writes or speaks
        progress, on_epoch, watch = False, None, None
    folder = RunFolder.temporary() if out is None else RunFolder(out, writes=hardware.rank == 0)

    # The folder must be new, or hold this very run. If that is finished, there is nothing to do.
    photographs = cached_photographs(data.table["path"], settings.size, data.crop, progress)
    stored = {"format": files.FORMAT} | identity.describe(config, data, photographs)
    folder.refuse_another_run(stored, data, photographs)
    if folder.has(files.SCORES):
        _follow_moved_data(folder, data)
        return Run(folder, config.method, settings.device)

    # A run that has begun stands alone, and needs nothing more from the one that it started from.
    begun = folder if folder.begun else None
    first = first_run(config, data) if settings.start_from and not begun else None
    earlier = begun or first
    seen = earlier.seen() if earlier else Seen()
    split = Split(config, data, photographs, seen, begun)
    if progress and split.notes:
        print(*split.notes, sep="\n")

    with hardware.in_use():
        stem = stored_stem(settings, earlier) if earlier else new_stem(settings)
        fit_on = None if earlier else split.rows("train")
        inputs = stem.inputs(photographs, hardware.device, progress, fit_on)
        torch.manual_seed(config.seed)
        method = config.build(stem.setup(split.counts, blank=bool(earlier)))
        if first:
            take_weights(method, first, config)

        stored |= stem.to_json() | {"hardware": hardware.describe(), "versions": _versions()}
        hardware.wait()  # until every process has read the folder
        with folder.locked():
            folder.refuse_another_run(stored, data, photographs)  # one may have begun meanwhile
            _begin(folder, stored, split, stem, seen)
            hardware.wait()
            try:
                trainer = RunTrainer(method, settings, hardware)
                _fit(trainer, config, split, stem, inputs, folder, progress, on_epoch, watch)
            finally:
                _note_state(folder, config, stored)
            if folder.writes:
                _score(method, split, stem, inputs, folder)
            hardware.wait()
    return Run(folder, config.method, settings.device, stem)


def _begin(folder: RunFolder, stored: dict[str, Any], split: Split, stem: Stem, seen: Seen) -> None:
    """Write what is known before training. A resumed run keeps its notes, and its first facts."""
    facts: dict[str, Any] = {"counts": split.counts, "notes": split.notes}
    if folder.begun:
        before = folder.config()
        facts["notes"] = before["data"]["notes"] + split.notes
        stored = stored | {key: value for key, value in before.items() if key.endswith("_digest")}
        stored |= {"code": before["code"]} if identity.is_comparable(before, stored) else {}
        folder.write(files.SEEN, *seen.to_tensors())  # which the format promises
    folder.write(files.CONFIG, stored | {"data": stored["data"] | facts})
    if not folder.begun:
        folder.write(files.SEEN, *(seen + Seen.of(split.table, split.photographs)).to_tensors())
    folder.write(files.SPLIT, split.table.assign(row=split.table.index))
    if stem.encoder and not folder.begun:
        folder.write(files.FROZEN_ENCODER, stem.state_dict())


def _note_state(folder: RunFolder, config: Config, stored: dict[str, Any]) -> None:
    """A user's method may change its own lists or counters, which must not count as an edit."""
    if "code" in stored and (state := identity.state_of(config.method, stored)):
        now = folder.config()
        folder.write(files.CONFIG, now | {"code": now["code"] | state})


def _fit(
    trainer: RunTrainer,
    config: Config,
    split: Split,
    stem: Stem,
    inputs: Inputs,
    folder: RunFolder,
    progress: bool,
    on_epoch: OnEpoch,
    watch: Watch,
) -> None:
    """Run the loop from the folder's last checkpoint, and save between epochs."""
    settings, device = config.settings, trainer.hardware.device
    grades = {task: truth.to(device) for task, truth in split.grades.items()}
    examples = Examples(inputs, grades, split.rows("train"), split.rows("validation"))
    checkpoints = Checkpoints(folder, trainer)

    @lru_cache(maxsize=4)
    def inputs_of(data: Dataset) -> Inputs:
        if data is split.data:
            return inputs
        paths, white = data.table["path"], split.photographs.white
        photographs = cached_photographs(paths, settings.size, split.data.crop, white=white)
        return stem.inputs(photographs, device)

    def after_epoch(history: History) -> None:
        if watch:  # before saving, so that a resumed run misses no epoch
            watch(snapshot := Snapshot(len(history) - 1, trainer.method, split, inputs_of))
            snapshot.expired = True
        checkpoints.after_epoch(history)
        qwk = history[-1]["val_qwk"]
        bar.set_postfix_str(f"epoch {len(history)}, validation QWK {qwk:.2f}", refresh=False)
        try:
            if on_epoch:
                on_epoch(pd.DataFrame(history))
        except BaseException:  # such as the stop button, here between two epochs
            checkpoints.save(history)
            raise

    history, steps = checkpoints.resume(), examples.steps(settings.batch_size)
    counts = {"initial": len(history) * steps, "total": settings.epochs * steps}
    title = f"Training {config.recipe} on {device_name(device)}"
    with progress_bar(None, title, progress, **counts) as bar:
        trainer.fit_examples(examples, config.seed, history, after_epoch, bar.update)


def _score(method: Method, split: Split, stem: Stem, inputs: Inputs, folder: RunFolder) -> None:
    """Store what looks familiar to the kept network, and its held-out answers in float32."""
    device, held_out = next(method.parameters()).device, split.rows("validation", "test")
    outputs, embeddings = grade(stem, method, inputs.batches(held_out))
    # An encoder that has trained draws its own training images closer together than new ones.
    by_validation = not stem.encoder and len(split.rows("validation")) >= FEWEST_FAMILIAR

    def embed(photographs: Photographs, rows: torch.Tensor) -> torch.Tensor | None:
        if photographs is not split.photographs:
            return grade(stem, method, stem.inputs(photographs, device).batches(rows))[1]
        if by_validation and embeddings is not None:
            return embeddings[torch.isin(held_out, rows)]
        return grade(stem, method, inputs.batches(rows))[1]

    usual = split.rows("validation" if by_validation else "train")
    folder.write(files.FAMILIAR, *summarise(split.photographs, usual, embed).to_tensors())

    truth = split.table.loc[held_out.numpy()].reset_index(drop=True)
    truth = truth.rename(columns={task: f"true_{task}" for task in split.scales})
    predicted = prediction_table(method.probabilities(outputs), split.scales)
    table = pd.concat([truth, predicted], axis=1)
    scores = {}
    for name, part in list(table.groupby("split"))[::-1]:  # validation comes first
        scores[name] = {task: score(*answers(part, task)) for task in split.scales}
    folder.write(files.PREDICTIONS, with_names(table, split.scales))
    folder.write(files.SCORES, exact_json.without_nan(scores))  # this marks the run as finished
    (folder.path / files.CHECKPOINT).unlink(missing_ok=True)


def _follow_moved_data(folder: RunFolder, data: Dataset) -> None:
    """If a finished run's photographs are no longer where they were, note their new places."""
    table = folder.read(files.SPLIT)
    if not table["path"].map(os.path.exists).all():
        table["path"] = data.table["path"].map(os.path.abspath).to_numpy()[table["row"]]
        held_out = table.loc[table["split"] != "train", "path"].to_numpy()
        folder.write(files.PREDICTIONS, folder.read(files.PREDICTIONS).assign(path=held_out))
        folder.write(files.SPLIT, table)


@cache
def _versions() -> dict[str, str]:
    packages = ("torch", "timm", "accelerate", "numpy", "pandas", "pillow")
    return {"capkit": __version__} | {name: version(name) for name in packages}
