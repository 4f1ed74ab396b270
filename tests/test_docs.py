"""The manual's examples run, and its links lead somewhere."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    ROOT / "notebooks/glossary.md",
    *sorted(ROOT.glob("docs/*.md")),
]


def blocks(name):
    text = (ROOT / "docs" / name).read_text(encoding="utf-8")
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def run_page(name):
    names = {"__name__": "__main__"}
    exec("\n".join(blocks(name)), names)
    return names


@pytest.mark.filterwarnings("ignore")  # Lightning's advice on loader workers, and the like
def test_a_users_own_model_learns_in_the_kit_and_under_the_losses(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = run_page("own-code.md")
    assert page["history"][-1]["ce"] < page["history"][0]["ce"]
    assert page["probabilities"].shape == (40, 5) and page["rebuilt"].shape == page["images"].shape
    assert all("mmd" in row for row in page["more"]) and page["curriculum"][-1]["gamma"] == 0.15
    assert page["answers"]["dme"].shape == (40, 3)
    assert "val_qwk" in page["ablation"][-1] and "maoc" not in page["ablation"][-1]
    assert len(page["seen"]) == len(page["run"].history) == page["run"].best_epoch + 1
    assert page["losses"][-1] < page["losses"][0] and page["criterion"].log_variances.all()

    (checkpoint,) = tmp_path.rglob("*.ckpt")
    restored = page["Model"].load_from_checkpoint(checkpoint, map_location="cpu")
    assert restored.daw.gamma == 0.15 and restored.maoc.seen.all()
    trained = page["trainer"].lightning_module.maoc.prototypes
    assert torch.equal(restored.maoc.prototypes, trained.cpu())

    # The last block, with that one file, where neither capkit nor torch can be imported
    (tmp_path / "elsewhere").mkdir()
    (exported,) = tmp_path.glob("grader.onnx*")
    shutil.copy(exported, tmp_path / "elsewhere")
    with Image.open(page["photograph"]) as eye:  # off centre, cut at the top, and large
        eye.crop((-90, 30, 370, 350)).resize((1380, 960)).save(wide := tmp_path / "wide.jpg")
    alone = f"import sys; sys.modules.update(capkit=None, torch=None); photograph = {str(wide)!r}"
    script = "\n".join([alone, blocks("own-code.md")[-1], "print(chances.tolist())"])
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path / "elsewhere")
    expected = page["run"].predict([wide, page["photograph"]]).filter(like="dr_p").to_numpy()
    assert json.loads(printed) == pytest.approx(expected[0], abs=1e-5)
    assert page["chances"] == pytest.approx(expected[1], abs=1e-5)


def test_the_method_of_ones_own_trains(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run_page("extending.md")["run"].finished


def test_the_readme_lists_every_page_of_the_manual():
    listed = re.findall(r"^\| \[.*?\]\(docs/(\S+)\)", PAGES[0].read_text(encoding="utf-8"), re.M)
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_within_the_project_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        if anchor and target.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
            assert anchor in slugs, link
        if anchor.startswith("figure-"):
            assert f"**Figure {anchor.removeprefix('figure-')}.**" in target.read_text("utf-8"), (
                link
            )


def test_the_readmes_five_lines_train_the_kit():
    (lines,) = re.findall(r"```py\n(.*?)```", PAGES[0].read_text(encoding="utf-8"), re.DOTALL)
    grades = torch.arange(5)
    inputs = torch.randn(5, 3, 64, 64)
    encoder = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 32, stride=32), torch.nn.Flatten())
    names = {"encoder": encoder, "loader": [(inputs, grades)], "inputs": inputs}
    exec(lines, names)
    assert names["probabilities"].argmax(1).equal(grades) and names["rebuilt"].shape == inputs.shape
