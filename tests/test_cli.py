import os
import re
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from typing import get_args

import pytest
from typer.testing import CliRunner

import capkit
from capkit.cli import _parse, app
from capkit.course.lessons import lessons
from capkit.runs.settings import Settings, declared
from capkit.zoo.recipes import RECIPES


@pytest.fixture
def command(tmp_path):
    common = ["--load", "n=60", "--preset", "smoke", "--out", str(tmp_path / "run")]
    return lambda line: CliRunner().invoke(app, ["train", *common, *line.split()])


def test_train_takes_settings_and_prints_scores(command, tmp_path):
    result = command("daw --seed 3 --set task=dme lr=1e-2 --set frozen=True --set gamma_end=.5")
    assert result.exit_code == 0, result.output
    run = capkit.open_run(tmp_path / "run")
    assert {"task": "dme", "lr": 0.01, "frozen": True, "gamma_end": 0.5}.items() <= run.config[
        "settings"
    ].items()
    assert "seed 3" in result.stdout and capkit.compare([run])["qwk"].item() in result.stdout


def test_none_is_taken_for_every_setting_that_offers_it(command, tmp_path):
    owners = {Settings, *(recipe.method for recipe in RECIPES.values())}
    kinds = {name: p.annotation for owner in owners for name, p in declared(owner).items()}
    offering = [name for name, kind in kinds.items() if "none" in get_args(kind)]
    assert _parse([f"{name}=none" for name in offering]) == dict.fromkeys(offering, "none")
    assert command("ce --set augment=none epochs=1 size=32 start_from=none").exit_code == 0
    assert capkit.open_run(tmp_path / "run").config["settings"]["augment"] == "none"


def test_a_name_that_looks_like_a_number_stays_as_typed(clinic):
    table = clinic("image,2.10\na,0\nb,1\nc,0\nd,1\n", [f"007/{name}.jpg" for name in "abcd"])
    with chdir(table.parent):
        line = ["audit", table.name, "--load", "grade=2.10", "--load", "images=007"]
        assert CliRunner().invoke(app, line).exit_code == 0
    typed = ["start_from=2024", 'weights="1"', "patient=false", "lr=1e3"]
    assert list(_parse(typed).values()) == ["2024", "1", False, 1000]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("capwae", "Did you mean 'cap-wae'"),
        ("ce --preset laptp", "Did you mean 'laptop'"),
        ("ce --data idird", "Did you mean 'idrid'"),
        ("ce --data idrid", "idrid is not in"),
        ("ce --set epoch=3", "Did you mean 'epochs'"),
        ("ce --set epochs=many", "epochs must be a whole number"),
        ("ce --set epochs=0", "epochs must be at least 1"),
        ("ce --set lr=nan", "lr must be"),
        ("ce --set epochs", "key=value"),
        ("ce --set task=dmr", "Did you mean 'dr'"),
        ("ce --set encoder=resnet81", "Did you mean 'resnet"),
        ("ce --set weights=pretrained", "no trained weights"),
        ("cap-wae --set kernel=rfb", "'rbf'"),
        ("cap-wae --set task=both", "one task at a time"),
        ("detach-daw --set task=dr", "DR and DME together"),
    ],
)
def test_bad_input_is_one_message_and_leaves_no_folder(command, tmp_path, line, message):
    result = command(line)
    assert result.exit_code == 1 and isinstance(result.exception, SystemExit)
    assert message in result.stderr and result.stderr.count("\n") == 1
    assert not (tmp_path / "run").exists()


def test_weights_that_cannot_be_downloaded_are_an_error(tmp_path):
    offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "hub")}
    line = [
        sys.executable,
        "-m",
        "capkit",
        "train",
        "ce",
        "--load",
        "n=20",
        "--out",
        tmp_path / "run",
    ]
    result = subprocess.run(line, env=offline, capture_output=True, text=True)
    assert result.returncode == 1 and "Could not download the pretrained weights" in result.stderr
    assert "Traceback" not in result.stderr and not (tmp_path / "run").exists()


def test_lab_copies_missing_lessons_and_keeps_edited_ones(tmp_path, monkeypatch):
    started = []
    monkeypatch.setattr(os, "execv", lambda *line: None)
    monkeypatch.setattr(subprocess, "call", lambda line: started.extend(line) or 0)
    edited = tmp_path / lessons()[0].name
    edited.write_text("my notes")
    assert CliRunner().invoke(app, ["lab", str(tmp_path), "--no-browser"]).exit_code == 0
    assert [path.name for path in lessons(tmp_path)] == [path.name for path in lessons()]
    assert edited.read_text() == "my notes" and {"jupyterlab", "--no-browser"} <= set(started)


@pytest.mark.parametrize("named", ["mine", "notebooks"])
def test_lab_in_a_clone_opens_every_link_and_no_solution(named, tmp_path, monkeypatch):
    (tmp_path / "docs/assignments").mkdir(parents=True)
    monkeypatch.setattr("capkit.cli.lessons_folder", lambda: tmp_path / "notebooks")
    started = []
    monkeypatch.setattr(os, "execv", lambda *line: None)
    monkeypatch.setattr(subprocess, "call", lambda line: started.extend(line) or 0)
    assert CliRunner().invoke(app, ["lab", str(tmp_path)]).exit_code == 1 and not started
    assert CliRunner().invoke(app, ["lab", str(tmp_path / named)]).exit_code == 0
    given = dict(word.split("=", 1) for word in started if "=" in word)
    root = Path(given["--ServerApp.root_dir"])
    assert (root / given["--LabApp.default_url"].removeprefix("/lab/tree/")).is_file()

    assert root.parent == tmp_path.resolve() and not [*root.rglob("assignments")]
    pages = [*lessons(root), *root.glob("manual/*.md")]
    links = {
        (page.parent / link).resolve()
        for page in pages
        for link in re.findall(r"\]\(([\w./-]+\.(?:md|ipynb|png))", page.read_text("utf-8"))
    }
    assert {"evidence.md", "glossary.md"} <= {link.name for link in links}
    assert [link for link in links if not (link.is_file() and link.is_relative_to(root))] == []


def test_a_name_that_the_console_cannot_spell_stops_nothing(clinic):
    """As when Windows sends the output to a file."""
    table = clinic("image,grade\na.jpg,0\nb.jpg,1\nc.jpg,0\n眼.jpg,1\n")
    result = CliRunner(charset="cp1252").invoke(app, ["audit", str(table)])
    assert isinstance(result.exception, SystemExit) and r"\u773c.jpg" in result.stdout


@pytest.mark.parametrize(("name", "advice"), [("train", "resumes"), ("study", "goes on")])
def test_an_interruption_says_how_to_go_on(name, advice, tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(capkit, name, interrupt)
    line = [name, "ce", "--data", "simulated", "--load", "n=20", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, line)
    assert result.exit_code == 130 and f"Interrupted. The same command {advice}" in result.stderr
