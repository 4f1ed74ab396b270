"""`start_from`: a finished run's model goes on learning, from a few images of another clinic."""

from capkit.data.dataset import Dataset
from capkit.data.scales import is_reordered
from capkit.method import Method
from capkit.runs import folder as files
from capkit.runs.config import Config
from capkit.runs.folder import RunFolder
from capkit.runs.run import Run
from capkit.utils.messages import some_of

OF_THE_NETWORK = ("recipe", "encoder", "size", "pooling", "frozen")


def first_run(config: Config, data: Dataset) -> RunFolder:
    """The folder that `start_from` names, if it can be adapted to `data`."""
    first = RunFolder(config.settings.start_from)
    stored = first.config()
    if not (first.has(files.SCORES) and first.has(files.WEIGHTS)):
        why = "has not kept its weights" if first.has(files.SCORES) else "is unfinished"
        raise ValueError(f"start_from needs a finished run, and {first.path} {why}.")

    theirs, ours = (one | one["settings"] for one in (stored, config.to_json()))
    if unlike := [name for name in OF_THE_NETWORK if theirs[name] != ours[name]]:
        there, here = (", ".join(f"{n}={side[n]!r}" for n in unlike) for side in (theirs, ours))
        raise ValueError(
            f"{first.path} is another network: it has {there}, and this run has {here}. "
            "Give the same, or leave start_from out."
        )
    scales = stored["data"]["grade_names"]
    for task in config.tasks(data):
        names = list(data.grade_names[task])
        if task not in scales:
            advice = f"Set task={next(iter(scales))!r}."
            raise ValueError(f"The run in start_from does not grade {task.upper()}. {advice}")
        # Other words may mean the same grades.
        if len(scales[task]) != len(names) or is_reordered(scales[task], names):
            raise ValueError(
                f"The run in start_from grades {task.upper()} on another scale: {scales[task]} "
                f"there, and {names} here. Load the data on its scale, or leave start_from out."
            )
    return first


def take_weights(method: Method, first: RunFolder, config: Config) -> None:
    """Heads for tasks that the new data lack are left behind, and a new run has its own γ."""
    ours = method.state_dict()
    gamma = {name: ours[name] for name in ours if name.endswith("criterion._extra_state")}
    theirs = Run(first, config.method).method.state_dict() | gamma
    unlike = [n for n, value in ours.items() if n not in theirs or theirs[n].shape != value.shape]
    if unlike:
        raise ValueError(
            f"{first.path} is another network: it differs in {some_of(unlike)}. Give the settings "
            "that its config.json lists."
        )
    method.load_state_dict({name: theirs[name] for name in ours})
