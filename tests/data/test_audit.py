import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from typer.testing import CliRunner

import capkit
from capkit.cli import app


def names(rows):
    return [Path(path).stem for path in rows["path"]]


@pytest.fixture
def messy(clinic):
    text = (
        "image,grade,split,patient\na,0,train,1\nb,1,train,2\nc,1,test,2\nresaved,1,test,3\n"
        "twin,1,train,4\ndark,0,train,5\nbroken,0,train,6\ngone,1,test,7\nd,1.5,train,8\n"
    )
    folder = clinic(text).parent
    Image.open(folder / "a.jpg").save(folder / "resaved.png")
    shutil.copyfile(folder / "b.jpg", folder / "twin.jpg")
    Image.open(folder / "d.jpg").point(lambda level: level // 8).save(folder / "dark.png")
    (folder / "broken.jpg").write_text("no picture")
    return folder


def test_each_planted_fault_is_found(messy):
    report = capkit.audit(messy)
    assert names(report.missing) == ["gone"] and names(report.unreadable) == ["broken"]
    assert names(report.dark) == ["dark"] and names(report.duplicates) == [
        "a",
        "resaved",
        "b",
        "twin",
    ]
    assert names(report.conflicts) == names(report.leaks) == ["a", "resaved"]
    assert names(report.patient_leaks) == ["b", "c"]
    assert len(report.faults) == 1 and "row 10" in report.faults[0]
    assert len(capkit.plots.audit(report)._repr_mimebundle_()["image/jpeg"]) > 10_000


def test_the_command_names_files_and_its_status_says_whether_training_can_start(messy):
    result = CliRunner().invoke(app, ["audit", str(messy)])
    assert result.exit_code == 1
    assert "a.jpg (train, dr 0) = resaved.png (test, dr 1)" in result.stdout
    assert CliRunner().invoke(app, ["audit", "simulated", "--load", "n=60"]).exit_code == 0


def test_a_notebook_gets_the_picture_though_only_it_loads_the_plots():
    script = (
        "import sys, capkit, IPython.display; report = capkit.audit('simulated', n=20);"
        "assert 'matplotlib' not in sys.modules;"
        "IPython.display.display = lambda figure: print(len(figure.axes), 'panels');"
        "report._ipython_display_()"
    )
    shown = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "Missing files: 0" in shown.stdout and "2 panels" in shown.stdout, shown.stderr


@pytest.mark.real_data
def test_idrid(real_data):
    report = capkit.audit("idrid")
    pairs = {
        "/".join(n[-3:] for n in names(rows)) for _, rows in report.duplicates.groupby("group")
    }
    assert pairs == {"118/064", "028/327", "021/391", "045/333", "073/375", "079/279"}
    assert names(report.leaks) == ["IDRiD_118", "IDRiD_064"]
    assert report.conflicts["group"].nunique() == 4


@pytest.mark.real_data
def test_zenodo(real_data):
    report = capkit.audit("zenodo-dr-7")
    assert (report.duplicates["group"].nunique(), len(report.duplicates)) == (68, 146)
    assert report.conflicts["group"].nunique() == 22 and report.leaks.empty
    assert {"110", "743"} <= set(names(report.conflicts))
