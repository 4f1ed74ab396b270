"""What makes two runs the same one: settings, data, starting weights and the user's own code.

Names and places do not count, nor does the device: a run and its data may move.
"""

import hashlib
import json
import os
import sys
import warnings
from typing import Any

from capkit.data.cache import Photographs
from capkit.data.dataset import Dataset
from capkit.data.scales import own_numbers
from capkit.runs.config import Config
from capkit.runs.settings import Settings, declared
from capkit.runs.user_code import code_of, digest
from capkit.utils import exact_json

PYTHON = "{}.{}".format(*sys.version_info)
CODE_FORMAT = 2  # of `code_of`'s digests
STATE = "changes in training"  # in place of the digest of a list of notes, a counter or the like

Stored = dict[str, Any]  # as in config.json


def describe(config: Config, data: Dataset, photographs: Photographs) -> Stored:
    """The part of config.json that `differences` compares."""
    tasks, stored = config.tasks(data), config.to_json()
    stored["data"] = {
        "name": data.name,
        "fingerprint": fingerprint(photographs.digests, labels_of(data, tasks), data.crop),
        "strata": digest(data.grades().tolist()),  # they pick the validation split
        "crop": data.crop,
        "white": photographs.white,
        "grade_names": {task: list(data.grade_names[task]) for task in tasks},
    }
    first = os.path.expanduser(config.settings.start_from)
    starts = {
        "weights": config.settings.weights_file,
        "start_from": first and os.path.join(first, "weights.safetensors"),
    }
    for name, file in starts.items():
        if os.path.isfile(file):
            with open(file, "rb") as weights:
                stored[f"{name}_digest"] = hashlib.file_digest(weights, "sha256").hexdigest()
    if isinstance(config.method, type) and (code := code_of(config.method)):
        stored |= {"python": PYTHON, "code_format": CODE_FORMAT, "code": code}
    return json.loads(json.dumps(stored))


def labels_of(data: Dataset, tasks: tuple[str, ...]) -> list[list[Any]]:
    table = data.table.assign(**{task: data.grades(task) for task in tasks})
    return table.filter(["split", *tasks, "patient"]).to_numpy().tolist()


def fingerprint(digests: list[str], labels: list[list[Any]], crop: bool) -> str:
    """Of contents and not of paths."""
    files = hashlib.sha256("".join(digests).encode()).hexdigest()
    return hashlib.sha256(repr((files, labels, crop)).encode()).hexdigest()


def differences(there: Stored, here: Stored) -> list[str]:
    """In words, all but the code. What only one of them records cannot differ."""
    old, new, found = _choices(there), _choices(here), []
    for name in ("weights", "start_from"):
        if f"{name}_digest" in there and f"{name}_digest" in here:
            del old[name]
            if there[f"{name}_digest"] != here[f"{name}_digest"]:
                found.append(f"the contents of {new[name]} have changed")
    for name in new:
        if old.get(name, new[name]) != new[name]:
            found.append(f"{name} is {old[name]!r} there and {new[name]!r} here")
    theirs, ours = there["data"], here["data"]
    if any(theirs.get(key, ours[key]) != ours[key] for key in ("fingerprint", "strata")):
        found.append(
            f"data is {theirs['name']} there and {ours['name']} here, and the two differ in "
            "photographs, grades, split, patients or cropping"
        )
    return found


def _choices(stored: Stored) -> dict[str, Any]:
    choices = {name: stored[name] for name in ("recipe", "preset", "seed")} | stored["settings"]
    for name, value in exact_json.loads(stored["exact_settings"]).items():
        if name in declared(Settings):
            choices[f"the method's {name}"] = value
    for task, names in stored["data"]["grade_names"].items():
        choices[f"the scale of {task}"] = own_numbers(names)
    del choices["device"]
    return choices


def is_comparable(there: Stored, here: Stored) -> bool:
    """Whether both record a user's code, and in the same way."""
    return "code" in here and all(there.get(key) == here[key] for key in ("python", "code_format"))


def code_differences(there: Stored, here: Stored) -> list[str]:
    """The same for a user's own method. Where the two cannot be compared, it warns."""
    if "code" in here and not is_comparable(there, here):
        warnings.warn(
            f"capkit cannot tell whether {here['recipe']} has changed since it was trained, under "
            "another release of capkit or of Python. If it has, use a new folder.",
            stacklevel=2,
        )
        return []
    old, new = there.get("code", {}), here.get("code", {})
    changed = [name for name in old | new if old.get(name) not in (new.get(name), STATE)]
    return [f"your code has changed in {', '.join(changed)}"] if changed else []


def state_of(method: Any, before: Stored) -> dict[str, str]:
    """What a user's method has itself changed since `before`, which is no edit of theirs."""
    after = code_of(method)
    return {name: STATE for name, digest in before["code"].items() if after.get(name) != digest}
