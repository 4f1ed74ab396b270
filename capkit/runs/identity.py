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
from capkit.runs.config import Config
from capkit.runs.user_code import code_of, digest

PYTHON = "{}.{}".format(*sys.version_info)
CODE_FORMAT = 2  # of `code_of`'s digests
STATE = "changes in training"  # in place of the digest of a list of notes, a counter or the like

Stored = dict[str, Any]  # as in config.json


def describe(config: Config, data: Dataset, photographs: Photographs) -> Stored:
    """The part of config.json that `differences` compares."""
    tasks = config.tasks(data)
    stored = config.to_json()
    stored["data"] = {
        "name": data.name,
        "fingerprint": fingerprint(data, tasks, photographs),
        "strata": digest(data.table[data.tasks[0]].astype(int).tolist()),  # they pick validation
        "crop": data.crop,
        "grade_names": {task: list(data.grade_names[task]) for task in tasks},
    }
    first = os.path.expanduser(config.settings.start_from)
    starts = {
        "weights": config.settings.weights_file,
        "start_from": first and os.path.join(first, "weights.safetensors"),
    }
    for name, file in starts.items():
        if file and os.path.isfile(file):
            with open(file, "rb") as weights:
                stored[f"{name}_digest"] = hashlib.file_digest(weights, "sha256").hexdigest()
    if isinstance(config.method, type) and (code := code_of(config.method)):
        stored |= {"python": PYTHON, "code_format": CODE_FORMAT, "code": code}
    return json.loads(json.dumps(stored))


def fingerprint(data: Dataset, tasks: tuple[str, ...], photographs: Photographs) -> str:
    """Of contents and not paths, so that a data set may move between a run and its resumption."""
    labels = data.table.filter(["split", *tasks, "patient"]).to_numpy().tolist()
    return hashlib.sha256(repr((photographs.fingerprint, labels, data.crop)).encode()).hexdigest()


def differences(there: Stored, here: Stored) -> list[str]:
    """In words, all but the code. What an earlier release did not record cannot differ."""
    old, new = _choices(there), _choices(here)
    found = []
    for name in ("weights", "start_from"):
        if f"{name}_digest" in there and f"{name}_digest" in here:
            del old[name]
            if there[f"{name}_digest"] != here[f"{name}_digest"]:
                found.append(f"the contents of {new[name]} have changed")
    for name in new:
        if name in old and old[name] != new[name]:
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
    del choices["device"]
    choices = {"start_from": "", "keep": "best"} | choices  # which earlier releases lacked
    for name, value in stored.get("method_settings", {}).items():
        choices[f"the method's {name}"] = value
    for task, names in stored["data"]["grade_names"].items():
        choices[f"the number of {task} grades"] = len(names)
    return choices


def code_differences(there: Stored, here: Stored) -> list[str]:
    """The same for a user's own method. Where the two cannot be compared, it warns."""
    if "code" not in there and "code" not in here:
        return []
    if "code" in here and any(there.get(key) != here[key] for key in ("python", "code_format")):
        warnings.warn(
            f"capkit cannot tell whether {here['recipe']} has changed since it was trained, under "
            "another release of capkit or of Python. If it has, use a new folder.",
            stacklevel=2,
        )
        return []
    old, new = there.get("code", {}), here.get("code", {})
    changed = [name for name in old | new if old.get(name) not in (new.get(name), STATE)]
    return [f"your code has changed in {', '.join(changed)}"] if changed else []


def with_state_marked(stored: Stored, before: Stored, method: type) -> Stored:
    """`stored`, less the digests of whatever training itself has changed since `before`."""
    after = code_of(method)
    state = [name for name in before["code"] if after.get(name) != before["code"][name]]
    return stored | {"code": stored["code"] | dict.fromkeys(state, STATE)}
