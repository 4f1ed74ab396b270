"""A folder holds one run: a changed one is refused, and one that has only moved goes on."""

import json
import shutil
import subprocess
import sys
from dataclasses import replace
from types import ModuleType

import pytest
import torch
from safetensors.torch import save_file

import capkit
from capkit.runs.user_code import code_of, digest
from capkit.zoo.encoders import Encoder

SMALL = {"preset": "smoke", "size": 32, "epochs": 2, "progress": False}
CELL = """
import torch, capkit
SCALE = 1.0
notes = []

def penalty(logits):
    return logits.square().mean()

class Mine(capkit.Method):
    def __init__(self, setup):
        super().__init__(setup)
        self.encoder = setup.encoder()
        self.head = torch.nn.Linear(self.encoder.width, setup.tasks["dr"])

    def forward(self, inputs):
        return {"dr": self.head(self.encoder(inputs))}

    def losses(self, outputs, grades, inputs):
        notes.append(1)
        ce = torch.nn.functional.cross_entropy(outputs["dr"], grades["dr"], label_smoothing=0.1)
        return {"ce": ce, "penalty": SCALE * penalty(outputs["dr"])}
"""


def typed(old="", new=""):
    """The class as a notebook's cell would define it, with no file behind it."""
    assert old in CELL
    scope = {"__name__": "__main__"}
    exec(CELL.replace(old, new) if old else CELL, scope)
    return scope["Mine"]


def untrained_again(history):
    raise AssertionError("A finished run trained again.")


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("smoothing=0.1", "smoothing=0.2", "Mine.losses"),
        ("square()", "abs()", "penalty"),
        ("SCALE = 1.0", "SCALE = 2.0", "SCALE"),
    ],
)
def test_edited_code_is_refused_by_name(eyes, tmp_path, old, new, named):
    before = capkit.study(typed(), eyes, seeds=1, out=tmp_path, **SMALL).table
    with pytest.raises(FileExistsError, match=f"changed in {named}"):
        capkit.study(typed(old, new), eyes, seeds=2, out=tmp_path, **SMALL)
    with pytest.raises(FileExistsError, match=f"changed in {named}"):
        capkit.train(typed(old, new), eyes, out=tmp_path / before["folder"][0], **SMALL)
    assert capkit.open_study(tmp_path).table.equals(before)


def test_comments_and_what_training_noted_are_no_edit(eyes, tmp_path):
    method = typed()
    first = capkit.train(method, eyes, out=tmp_path, **SMALL)
    for same in (method, typed("        ce = ", "        # why\n\n        ce = ")):
        again = capkit.train(same, eyes, out=tmp_path, on_epoch=untrained_again, **SMALL)
        assert again.scores.equals(first.scores)


@pytest.mark.parametrize("edited", ["first", "second"])
def test_two_globals_of_one_name_are_told_apart(eyes, tmp_path, monkeypatch, edited):
    for name in ("first", "second"):
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
        exec("SCALE = 1.0\ndef scale(): return SCALE", vars(sys.modules[name]))
    imports = "from first import scale as one\nfrom second import scale as other\n"
    scope = {"__name__": "__main__"}
    exec(imports + CELL.replace("SCALE * ", "one() * other() * "), scope)
    capkit.train(scope["Mine"], eyes, out=tmp_path, **SMALL)
    capkit.train(scope["Mine"], eyes, out=tmp_path, on_epoch=untrained_again, **SMALL)
    sys.modules[edited].SCALE = 2.0
    with pytest.raises(FileExistsError, match="changed in SCALE"):
        capkit.train(scope["Mine"], eyes, out=tmp_path, **SMALL)


def record(definitions):
    """Of a class that reads `used`, which `definitions` define."""
    scope = {"__name__": "__main__"}
    imports = "import dataclasses, functools, types, numpy, torch\n"
    exec(f"{imports}{definitions}\nclass Mine:\n def losses(self): return used", scope)
    return code_of(scope["Mine"])


@pytest.mark.parametrize(
    "definitions",
    [
        "used = {'dr': [(VALUE, 'a')], 'dme': {3, 4}}",
        "used = [VALUE]; used.append(used)",
        "used = torch.tensor([VALUE])",
        "used = numpy.array([VALUE])",
        "used = torch.nn.CrossEntropyLoss(ignore_index=VALUE)",
        "used = types.SimpleNamespace(scale=VALUE)",
        "used = functools.partial(max, VALUE)",
        "def used(x=VALUE): return used(x)",
        "def used(x): return max(x, keyVALUE=0)",
        "SCALE = VALUE\ndef used(xs): return [SCALE * x for x in xs]",
        "def times(k): return lambda x: k * x\nused = times(5), times(VALUE)",
        "@torch.no_grad()\ndef used(): return VALUE",
        "def more(f): return functools.wraps(f)(lambda: f() + VALUE)\nused = more(lambda: 0)",
        "helpers = types.ModuleType('helpers'); helpers.K = VALUE\ndef used(): return helpers.K",
        "class Base:\n @property\n def k(self): return VALUE\nclass used(Base): pass",
        "@dataclasses.dataclass\nclass Choices:\n k: int\nused = Choices(VALUE)",
    ],
)
def test_an_edit_counts_in_whatever_a_method_leads_to(definitions):
    before, again, edited = (record(definitions.replace("VALUE", value)) for value in "112")
    assert before == again and before != edited


def test_docstrings_and_what_a_method_does_not_read_are_no_edit():
    before = record("head = 1\ndef used(x):\n x.head = x.head + 2")
    assert before == record("head = 3\ndef used(x):\n 'Why.'\n x.head = (\n  x.head + 2)")


def test_a_method_in_a_file_has_one_record_in_any_process_under_any_name(tmp_path):
    def in_a_process(text, *how):
        (tmp_path / "mine.py").write_text(f"{text}\n{shown}")
        line = [sys.executable, "-B", *how]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, check=True).stdout

    shown = "from capkit.runs.user_code import code_of; print(code_of(Mine))"
    text = "class Mine:\n def losses(self, task): return task in {'dr', 'dme', 'glaucoma', 'amd'}"
    before = in_a_process(text, "mine.py")
    assert b"Mine.losses" in before and before == in_a_process(text, "-c", "import mine")


def test_a_record_of_another_format_warns_and_goes_on(eyes, tmp_path):
    capkit.train(typed(), eyes, out=tmp_path, **SMALL)
    stored = json.loads((tmp_path / "config.json").read_text())
    del stored["code_format"]
    stored["code"] = dict.fromkeys(stored["code"], digest("as another release read it"))
    (tmp_path / "config.json").write_text(json.dumps(stored))
    (tmp_path / ".checksums.json").unlink()
    with pytest.warns(UserWarning, match="cannot tell whether Mine has changed"):
        assert capkit.train(typed(), eyes, out=tmp_path, on_epoch=untrained_again, **SMALL).finished


def test_a_method_that_failed_at_once_may_be_mended(eyes, tmp_path):
    with pytest.raises(KeyError):
        capkit.train(typed('grades["dr"]', 'grades["rd"]'), eyes, out=tmp_path, **SMALL)
    assert capkit.train(typed(), eyes, out=tmp_path, **SMALL).finished


def test_a_file_of_weights_counts_by_its_contents(eyes, tmp_path):
    def write(name, seed):
        torch.manual_seed(seed)
        save_file(Encoder("resnet18", 32, "random").network.state_dict(), tmp_path / name)
        return str(tmp_path / name)

    given = SMALL | {"out": tmp_path / "run", "encoder": "resnet18"}
    capkit.train("ce", eyes, weights=write("a.safetensors", 0), **given)
    capkit.train("ce", eyes, weights=write("b.safetensors", 0), on_epoch=untrained_again, **given)
    with pytest.raises(FileExistsError, match="contents of"):
        capkit.train("ce", eyes, weights=write("a.safetensors", 1), **given)


def copied(eyes, folder):
    folder.mkdir()
    paths = [shutil.copy(path, folder) for path in eyes.table["path"]]
    return replace(eyes, name=folder.name, table=eyes.table.assign(path=paths))


def test_moved_and_renamed_data_resume_and_changed_grades_do_not(eyes, tmp_path):
    def stop(history):
        raise KeyboardInterrupt

    here, out = copied(eyes, tmp_path / "here"), tmp_path / "run"
    with pytest.raises(KeyboardInterrupt):
        capkit.train("ce", here, out=out, on_epoch=stop, **SMALL)
    capkit.study("ce", here, seeds=1, out=tmp_path / "study", **SMALL)
    shutil.rmtree(tmp_path / "here")
    there = copied(eyes, tmp_path / "there")

    resumed = capkit.train("ce", there, out=out, **SMALL)
    assert resumed.scores.equals(capkit.train("ce", eyes, **SMALL).scores)
    assert len(resumed.inputs("test")) == 15
    found = capkit.study(["ce", "corn"], there, seeds=1, out=tmp_path / "study", **SMALL)
    assert len(found.differences("ce")) == 1
    regraded = replace(there, table=there.table.assign(dr=4 - there.table["dr"]))
    with pytest.raises(FileExistsError, match="differ in photographs, grades"):
        capkit.train("ce", regraded, out=out, **SMALL)
