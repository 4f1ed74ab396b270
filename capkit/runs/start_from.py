"""`start_from`: a finished run's grader goes on learning, from a few eyes of another clinic."""

import pandas as pd

from capkit import upgrade
from capkit.cap_wae import CapWae
from capkit.curriculum import Curriculum
from capkit.data.dataset import Dataset
from capkit.data.scales import is_reordered
from capkit.method import Method
from capkit.runs import folder as files
from capkit.runs.config import Config
from capkit.runs.folder import RunFolder
from capkit.runs.leaks import refuse_known
from capkit.utils.messages import some_of

OF_THE_NETWORK = ("encoder", "size", "pooling", "frozen")


def first_run(config: Config, data: Dataset, table: pd.DataFrame) -> RunFolder:
    """The folder that `start_from` names, if it can be adapted to `data`, split as in `table`."""
    first = RunFolder(config.settings.start_from)
    stored = first.config()
    if not first.has(files.SCORES):
        raise ValueError(f"start_from needs a finished run, and {first.path} is unfinished.")
    if not first.has(files.WEIGHTS):
        raise ValueError(f"start_from needs the weights, and {first.path} has not kept them.")

    theirs = {"recipe": stored["recipe"]} | stored["settings"]
    ours = {"recipe": config.recipe} | vars(config.settings)
    if unlike := [name for name in ("recipe", *OF_THE_NETWORK) if theirs[name] != ours[name]]:
        there, here = (", ".join(f"{n}={side[n]!r}" for n in unlike) for side in (theirs, ours))
        raise ValueError(
            f"{first.path} is another network: it has {there}, and this run has {here}. "
            "Give the same, or leave start_from out."
        )
    for task in config.tasks(data):
        _check_scale(task, stored["data"]["grade_names"], list(data.grade_names[task]))
    for split, paths in table[table["split"] != "train"].groupby("split")["path"]:
        refuse_known(first, paths, str(split))
    return first


def _check_scale(task: str, scales: dict[str, list[str]], names: list[str]) -> None:
    if task not in scales:
        raise ValueError(
            f"The run in start_from does not grade {task.upper()}. Set task={next(iter(scales))!r}."
        )
    theirs = scales[task]
    if len(theirs) != len(names) or is_reordered(theirs, names):  # other words may mean the same
        raise ValueError(
            f"The run in start_from grades {task.upper()} on another scale: {theirs} there, and "
            f"{names} here. Load the data on its scale, or leave start_from out."
        )


def take_weights(method: Method, first: RunFolder) -> None:
    """Heads for tasks that the new data lack are left behind, and a new run has its own γ."""
    theirs, ours = first.read_tensors(files.WEIGHTS)[0], method.state_dict()
    if isinstance(method, CapWae):
        upgrade.cap_wae(method, theirs, "")
    if isinstance(method, Curriculum):
        upgrade.curriculum(method, theirs, "")
        if method.loss == "daw":
            theirs[upgrade.GAMMA] = ours[upgrade.GAMMA]
    unlike = [n for n, value in ours.items() if n not in theirs or theirs[n].shape != value.shape]
    if unlike:
        raise ValueError(
            f"{first.path} is another network: it differs in {some_of(unlike)}. Give the settings "
            "that its config.json lists."
        )
    method.load_state_dict({name: theirs[name] for name in ours})
