"""From a recipe and a data set to a finished run folder."""

import math
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from capkit import __version__
from capkit.data.catalogue import load
from capkit.data.dataset import Dataset
from capkit.evaluation import score
from capkit.method import Method, Setup, Tensors
from capkit.runs import folder as files
from capkit.runs import identity
from capkit.runs.checkpoints import Checkpoints
from capkit.runs.checks import declared
from capkit.runs.config import Config, configure
from capkit.runs.devices import device_name
from capkit.runs.folder import RunFolder
from capkit.runs.grader import Grader, grade_held_out, write_familiar
from capkit.runs.hardware import Hardware, find_hardware
from capkit.runs.inputs import Inputs
from capkit.runs.leaks import trained_on
from capkit.runs.predictions import prediction_table, probability_columns
from capkit.runs.run import Run
from capkit.runs.snapshot import Snapshot, Watcher
from capkit.runs.split import Split
from capkit.runs.start_from import first_run, take_weights
from capkit.runs.stems import Stem, new_stem, stored_stem
from capkit.runs.trainer import Examples, RunTrainer
from capkit.schedule import History
from capkit.utils.messages import progress_bar
from capkit.zoo.encoders import placed_copy

OnEpoch = Callable[[pd.DataFrame], object] | None
Watch = Callable[[Snapshot], object] | None


def train(
    recipe: str | type[Method],
    data: Dataset | str | Path = "simulated",
    *,
    preset: str = "laptop",
    out: str | Path | None = None,
    seed: int = 0,
    progress: bool = True,
    on_epoch: OnEpoch = None,
    watch: Watch = None,
    **settings: Any,
) -> Run:
    """Train a grader, keep its best epoch or its last, and score it.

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
        the folder is temporary, and lasts as long as the returned run.
    seed : int
        Sets the validation split and the training, never the test split.
    progress : bool
        Whether to show progress bars, which name the device.
    on_epoch : callable, optional
        Called with the history, a DataFrame, after each epoch.
    watch : callable, optional
        Called with a `Snapshot` after each epoch, which grades the training eyes or another data
        set as the network then stands. A resumed run shows the epochs that it still had to train.
    **settings
        Any of those below, or your own method's keywords. They override the recipe's and the
        preset's, and `run.config["settings"]` shows what applied. One that the others leave
        without effect gives a warning.

    Returns
    -------
    Run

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
        A finished run of the same recipe, encoder and scale, whose grader is adapted to these data
        in small steps. A few eyes of a new clinic are enough. The new folder stands alone.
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
        A curriculum is judged at its end, so under DAW the default is "last".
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
    if watch is not None and isinstance(recipe, type) and "watch" in declared(recipe):
        settings["watch"], watch = watch, None  # a method's own keyword, which goes there
    if watch is not None and not callable(watch):
        raise ValueError(f"watch must be a function that takes a Snapshot, not {watch!r}.")
    config = configure(recipe, preset, seed, **settings)
    data = data if isinstance(data, Dataset) else load(data)
    for message in config.warnings_on(data, settings).values():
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
    is_first = hardware.rank == 0  # only the first process writes or speaks
    if out is None and hardware.processes > 1:
        raise ValueError("Several processes need a run folder that all can read: give out=.")
    progress, on_epoch, watch = (progress, on_epoch, watch) if is_first else (False, None, None)
    split, device = Split(config, data, progress), hardware.device
    photographs, training = split.photographs, split.rows("train")

    # The folder must be new, or hold this very run. Check now, since features take minutes.
    stored = identity.describe(config, data, photographs)
    folder = RunFolder.temporary() if out is None else RunFolder(out, writes=is_first)
    if is_first:
        folder.refuse_another_run(stored)
    is_adapting = settings.start_from and not folder.begun  # from then on, the folder stands alone
    start = first_run(config, data, split.table) if is_adapting else None

    with hardware.in_use():
        stem, inputs, method = _network(config, split, folder, start, device, progress)
        stored = _described(stored, stem, stem.setup(split.counts), hardware)
        with folder.claimed(stored):
            hardware.wait()
            if folder.has(files.SCORES):
                _follow_moved_data(folder, split.table)
                return Run(folder, config.method, device=settings.device)
            _begin(folder, split, stem, start)
            grades = {task: truth.to(device) for task, truth in split.grades.items()}
            examples = Examples(inputs, grades, training, split.rows("validation"))
            used = replace(data, table=split.table, grade_names=stored["data"]["grade_names"])
            watcher = Watcher(watch, method, stem, used, inputs, device) if watch else None
            with _noting_state(folder, config, stored):
                trainer = RunTrainer(method, settings, hardware)
                _fit(trainer, examples, config, folder, progress, on_epoch, watcher)
                run = Run(folder, config.method, stem, settings.device)
                if is_first:
                    kept = Grader(stem, placed_copy(run.method, device), tuple(grades))
                    outputs, familiar = grade_held_out(kept, split, inputs)
                    write_familiar(folder, familiar)
                    _score(folder, kept.method, outputs, split.table)
            hardware.wait()
    return run


def _network(
    config: Config,
    split: Split,
    folder: RunFolder,
    start: RunFolder | None,
    device: torch.device,
    progress: bool,
) -> tuple[Stem, Inputs, Method]:
    """A stem, the inputs that it makes of the photographs, and the method that reads them."""
    if start or (folder.begun and folder.has(files.FROZEN_ENCODER)):
        stem = stored_stem(config.settings, start or folder)
    else:
        stem = new_stem(config.settings, folder if folder.begun else None)
        stem.fit(split.photographs, split.rows("train"), device, progress)
    inputs = stem.inputs(split.photographs, device, progress)
    torch.manual_seed(config.seed)
    method = config.build(stem.setup(split.counts, blank=folder.begun or bool(start)))
    if start:
        take_weights(method, start)
    return stem, inputs, method


def _described(stored: dict[str, Any], stem: Stem, setup: Setup, hardware: Hardware) -> dict:
    """The whole of config.json."""
    stored["data"]["counts"], stored["input_shape"] = setup.counts, setup.input_shape
    mean, std = stem.normalisation
    stored = {"format": files.FORMAT, "normalisation": {"mean": mean, "std": std}} | stored
    stored["encoder_precision"] = stem.precision
    return stored | {"hardware": hardware.describe(), "versions": _versions()}


def _begin(folder: RunFolder, split: Split, stem: Stem, start: RunFolder | None) -> None:
    """Write what is known before training."""
    folder.write_table(files.SPLIT, split.table)
    if folder.writes and not (folder.begun and folder.has(files.TRAINED_ON)):
        own = [split.photographs.summaries[row].digest for row in split.rows("train", "validation")]
        folder.write_json(files.TRAINED_ON, sorted({*own, *(trained_on(start) if start else ())}))
    if stem.state_dict():
        folder.write_tensors(files.FROZEN_ENCODER, stem.state_dict())


def _fit(
    trainer: RunTrainer,
    examples: Examples,
    config: Config,
    folder: RunFolder,
    progress: bool,
    on_epoch: OnEpoch,
    watcher: Watcher | None,
) -> None:
    """Run the loop from the folder's last checkpoint, and save between epochs."""
    checkpoints = Checkpoints(folder, trainer)
    history = checkpoints.resume()
    steps = examples.steps(config.settings.batch_size)
    counts = {"initial": len(history) * steps, "total": config.settings.epochs * steps}
    title = f"Training {config.recipe} on {device_name(trainer.hardware.device)}"

    def after_epoch(history: History) -> None:
        if watcher:  # before saving, so that a resumed run misses no epoch
            watcher.show(len(history) - 1)
        checkpoints.after_epoch(history)
        qwk = history[-1]["val_qwk"]
        bar.set_postfix_str(f"epoch {len(history)}, validation QWK {qwk:.2f}", refresh=False)
        try:
            if on_epoch:
                on_epoch(pd.DataFrame(history))
        except BaseException:  # such as the stop button, here between two epochs
            checkpoints.save(history)
            raise

    with progress_bar(None, title, progress, **counts) as bar:
        trainer.fit_examples(examples, config.seed, history, after_epoch, bar.update)


def _score(folder: RunFolder, method: Method, outputs: Tensors, table: pd.DataFrame) -> None:
    """Store the held-out `outputs`, which are of the saved weights and in float32."""
    held_out = table[table["split"] != "train"]
    truth = held_out.rename(columns={task: f"true_{task}" for task in method.setup.tasks})
    predicted = prediction_table(method.probabilities(outputs))
    predictions = pd.concat([truth.reset_index(drop=True), predicted], axis=1)
    scores: dict[str, dict[str, Any]] = {}
    for split in ("validation", "test"):
        part = predictions[predictions["split"] == split]
        if part.empty:
            continue
        scores[split] = {}
        for task, num_grades in method.setup.tasks.items():
            values = score(part[f"true_{task}"], part[probability_columns(task, num_grades)])
            scores[split][task] = {k: None if math.isnan(v) else v for k, v in values.items()}
    folder.write_table(files.PREDICTIONS, predictions)
    folder.write_json(files.SCORES, scores)  # last, because it marks the run as finished
    (folder.path / files.CHECKPOINT).unlink(missing_ok=True)


@cache
def _versions() -> dict[str, str]:
    packages = ("torch", "timm", "accelerate", "numpy", "pandas", "pillow")
    return {"capkit": __version__} | {name: version(name) for name in packages}


def _follow_moved_data(folder: RunFolder, table: pd.DataFrame) -> None:
    """If a finished run's photographs are no longer where they were, note their new places."""
    if not folder.read_table(files.SPLIT)["path"].map(os.path.exists).all():
        held_out = table.loc[table["split"] != "train", "path"].to_numpy()
        folder.write_table(
            files.PREDICTIONS, folder.read_table(files.PREDICTIONS).assign(path=held_out)
        )
        folder.write_table(files.SPLIT, table)


@contextmanager
def _noting_state(folder: RunFolder, config: Config, before: dict[str, Any]) -> Iterator[None]:
    """What a user's method changes as it trains, such as a list of notes, is no edit of theirs."""
    try:
        yield
    finally:
        if (
            folder.writes
            and isinstance(config.method, type)
            and "code" in before
            and "code" in folder.config()
        ):
            folder.write_json(
                files.CONFIG, identity.with_state_marked(folder.config(), before, config.method)
            )
