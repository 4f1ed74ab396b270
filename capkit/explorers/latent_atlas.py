"""The atlas: the latent space of any trained model. Its page is atlas.js."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from capkit import CapWae, Method, Run
from capkit.explorers.maps import Map
from capkit.explorers.randomness import OwnRandomness
from capkit.explorers.subjects import Subject, of_model, of_run
from capkit.explorers.widgets import Scripted, as_address, as_png
from capkit.plots.style import panels
from capkit.utils.messages import unknown_name

MOST_EYES, MOST_SHOWN, DRAWS = 5000, 3, 500


class Atlas(Scripted):
    """`maps` holds what is drawn, and `chosen` the present view, colouring and prior."""

    def __init__(self, streams: list[tuple[str, Subject, str]], note: str, **chosen: Any) -> None:
        self.maps, self._components = zip(*(mapped(*stream) for stream in streams), strict=True)
        self._subjects = [subject for _, subject, _ in streams]
        colourings = {name: None for each in self.maps for name in each.colourings()}
        for kind, valid in (("view", ("pca", "tsne")), ("colour", colourings)):
            if chosen[kind] not in valid:
                raise unknown_name(f"{kind} for this atlas", chosen[kind], valid)
        self.on_choose(**chosen)
        first, models = self._subjects[0], [each.for_the_page() for each in self.maps]
        data = {"eyes": first.table.index, "photographs": bool(first.pixels), "models": models}
        shown = [*range(len(models))][:MOST_SHOWN]
        super().__init__("atlas.js", data | {"shown": shown, "start": chosen, "note": note})

    def on_choose(self, **chosen: Any) -> list[np.ndarray]:
        for each, z in zip(self.maps, self._components, strict=True):
            if chosen["view"] not in each.points:
                tsne = TSNE(perplexity=min(30, len(z) / 4), random_state=0)
                each.points["tsne"] = tsne.fit_transform(z)
        self.chosen = chosen
        self._save()
        return [each.points[chosen["view"]] for each in self.maps]

    def on_pictures(self, eyes: list[int], model: int | None) -> list[str]:
        """Some images' photographs or, given the number of a map, its reconstructions of them."""
        pixels: Any = self._subjects[model or 0].pixels
        return [as_address(pixels(eye, model is not None)) for eye in eyes]

    def still(self) -> tuple[bytes, str]:
        maps = self.maps[:MOST_SHOWN]
        figure, axes = panels(len(maps), width=min(4.6, 10.5 / len(maps)), height=4.8)
        for axis, each in zip(axes, maps, strict=True):
            each.draw(axis, **self.chosen)
        return as_png(figure), ", ".join(f"{name} = {value}" for name, value in self.chosen.items())


def mapped(title: str, subject: Subject, task: str) -> tuple[Map, np.ndarray]:
    """A task's map, and its latents' leading components, on which t-SNE works."""
    model, outputs, table = subject.model, subject.outputs, subject.table
    p = model.probabilities(outputs)[task]
    z = outputs.get(f"latent_{task}", outputs.get("latent", p)).flatten(1).float().numpy()
    if z.shape[1] < 2 or not np.isfinite(z).all() or (z == z[0]).all():
        raise ValueError(f"{title}'s latents are not finite, are all alike, or have one dimension.")
    pca = PCA(min(50, *z.shape), random_state=0).fit(z)
    components, explained = pca.transform(z), pca.explained_variance_ratio_[:2].sum()
    eyes = [*map(str, subject.names[task])], [*table["split"]], table[task].to_numpy(), p.numpy()
    found = Map(title, *eyes, {"pca": components[:, :2]}, explained)
    if isinstance(model, CapWae):
        found.decodes = bool(subject.pixels and model.decoder) and len(model.setup.input_shape) == 3
        found.sigma = None if (sigma := model.sigma(outputs)) is None else sigma.numpy()
        if "mmd" in model.criterion.uses or "log_variance" in outputs:
            with OwnRandomness(0):
                found.prior = pca.transform(model.prior.distribution.sample((DRAWS,)).cpu())[:, :2]
    return found, components


def atlas(
    models: Run | Method | Mapping[str, Run | Method],
    inputs: Any = None,
    grades: Any = None,
    *,
    held_out: Any = None,
    names: Sequence[str] | Mapping[str, Sequence[str]] | None = None,
    task: str | None = None,
    view: str = "pca",
    colour: str = "grade",
    prior: bool = False,
) -> Atlas:
    """Look inside a trained model: its latent space, with the image behind each dot.

    Pointing at a dot shows its photograph and its probabilities and, if the model has them, its
    soft label and its reconstruction. Of more than 5,000 images, a random sample is shown.

    Parameters
    ----------
    models : Run, Method, or a dict of either
        A dict puts several side by side under its titles, on the images that they share.
    inputs, grades : Tensor, optional
        For the kit's models, as `capkit.fit` takes them. A run brings its own photographs.
    held_out : Tensor of bool, optional
        True for each of the `inputs` that the model did not train on.
    names : sequence of str, optional
        What the kit's grades are called, mildest first. For several tasks, a dict of such lists.
    task : str, optional
        By default, a model on its own gets a map for each task, as for DETACH's two streams, and
        models side by side show their first.
    view : {"pca", "tsne"}
    colour : {"grade", "predicted", "error", "difficulty", "lean"}
    prior : bool
        Lay draws from the prior over the PCA view. These last three say where the controls start.

    Examples
    --------
    >>> import capkit
    >>> data = capkit.load("simulated", n=20)
    >>> run = capkit.train("cap-wae", data, preset="smoke", frozen=True, progress=False)
    >>> capkit.explorers.atlas(run, colour="error", prior=True).maps[0].points["pca"].shape
    (20, 2)
    """
    given: dict[str, Any] = dict(models) if isinstance(models, Mapping) else {"": models}
    tensors, has_data = (inputs, grades, held_out, names), inputs is not None and grades is not None
    if {type(each) for each in given.values()} == {Run} and all(each is None for each in tensors):
        paths = sorted(set.intersection(*(set(run.table["path"]) for run in given.values())))
        rows = sample(count := len(paths))
        subjects = [of_run(run, [paths[row] for row in rows]) for run in given.values()]
    elif has_data and {isinstance(each, Method) for each in given.values()} == {True}:
        inputs = inputs.detach() if torch.is_tensor(inputs) else torch.tensor(np.asarray(inputs))
        rows = sample(count := len(inputs))
        subjects = [of_model(each, rows, inputs, *tensors[1:]) for each in given.values()]
    else:
        raise ValueError("Call atlas(run) or atlas(model, inputs, grades), with one or a dict.")
    streams = []
    for (title, model), subject in zip(given.items(), subjects, strict=True):
        tasks = list(subject.names)
        if task not in (None, *tasks):
            raise unknown_name("task", task, tasks)
        title = title or (model.config["recipe"] if type(model) is Run else type(model).__name__)
        for each in [task] if task else tasks[: 1 if len(given) > 1 else None]:
            streams.append((f"{title}: {each.upper()}" if tasks[1:] else str(title), subject, each))
    note = f"A random sample of {len(rows):,} of the {count:,} images." if count > len(rows) else ""
    return Atlas(streams, note, view=view, colour=colour, prior=bool(prior))


def sample(count: int) -> np.ndarray:
    if count < 3:
        raise ValueError(f"The atlas needs three images that all its models share, not {count}.")
    return np.sort(np.random.default_rng(0).permutation(count)[:MOST_EYES])
