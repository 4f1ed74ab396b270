"""Every table, file, message and figure is in the user's own grades and identifiers."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import capkit
from capkit.cli import app

NAMES = ["None", "Mild", "Moderate", "Severe", "PDR"]
SCALES = {"1 to 5": [1, 2, 3, 4, 5], "2 to 6": [2, 3, 4, 5, 6], "by name": NAMES}
SMALL = {"preset": "smoke", "size": 32, "epochs": 1, "progress": False}


def spreadsheet(eyes, folder, scale, seed):
    """Two eyes for each patient, whose IDs a careless reader would change."""
    rng = np.random.default_rng(seed)
    rows = eyes.table.sample(frac=1, random_state=seed)
    odd = ["P5", "007", "=1+1", "Müller", "1e3", "+44 20", "'x"]
    patients = rng.permutation([*odd, *(f"Pt-{n}" for n in range(30 - len(odd)))]).repeat(2)
    names = [
        Path(shutil.copy(path, folder / f"{n:03d}.jpg")).name for n, path in enumerate(rows.path)
    ]
    table = pd.DataFrame({"Patient ID": patients, "Photo": names, "Age": rng.integers(30, 80, 60)})
    table["Grade"] = np.take(scale, rows["dr"])
    table.to_csv(folder / "grades.csv", index=False)
    return table


def command(*words):
    result = CliRunner().invoke(app, list(map(str, words)))
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", SCALES)
def test_a_clinics_round_trip(eyes, tmp_path, kind, seed):
    scale, file = SCALES[kind], tmp_path / "grades.csv"
    sheet = spreadsheet(eyes, tmp_path, scale, seed)
    numbers, by_name = (range(5), "_name") if kind == "by name" else (scale, "")

    def typed(table):
        return sheet.set_index("Photo").loc[[Path(path).name for path in table["path"]]]

    def assert_matches(table, column):
        wanted = typed(table)
        assert table["patient"].tolist() == wanted["Patient ID"].tolist()
        assert table[column].map(dict(zip(numbers, scale, strict=True))).tolist() == list(
            wanted.Grade
        )

    assert_matches(capkit.audit(file).data.table, "dr")
    data = capkit.load(file, seed=seed)
    run = capkit.train("ce", data, **SMALL).save(tmp_path / "run")
    assert_matches(run.table, "dr")
    assert_matches(run.predictions, "true_dr")
    assert run.predictions[f"true_dr{by_name}"].tolist() == typed(run.predictions)["Grade"].tolist()

    tested = run.predictions.query("split == 'test'")
    chances = tested[[f"dr_p{number}" for number in numbers]]
    assert capkit.score(tested["true_dr"], chances) == pytest.approx(
        dict(run.scores.loc["test", "dr"])
    )
    assert capkit.decide(capkit.with_temperature(chances, 2)).tolist() == tested["dr"].tolist()
    found = run.evaluate(data, split="test").loc["dr", "value"]
    assert found["qwk"] == pytest.approx(run.scores.loc[("test", "dr"), "qwk"], abs=1e-6)
    cases = run.screening(scale[2], by="patient").cases
    ill = typed(tested).query("Grade in @scale[2:]")["Patient ID"]
    assert set(cases.index[cases["referable"]]) == set(ill)
    ticks = capkit.plots.confusions({"test": run.graded()}).axes[0].get_xticklabels()
    assert [tick.get_text().split()[0] for tick in ticks] == list(map(str, numbers))

    graded = run.predict(file)
    assert graded[list(sheet)].astype(str).equals(sheet.astype(str))
    assert graded[f"dr{by_name}"].dropna().isin(scale).all()
    both = graded.merge(tested, on="path").dropna(subset="dr_x")
    assert len(both) and both["dr_x"].tolist() == both["dr_y"].tolist()

    command("predict", tmp_path / "run", file, "--out", tmp_path / "out.csv")
    saved = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)
    assert saved["Patient ID"].replace({"'=1+1": "=1+1", "'+44 20": "+44 20"}).tolist() == list(
        sheet["Patient ID"]
    )
    assert saved["Grade"].tolist() == sheet["Grade"].astype(str).tolist()
    assert set(saved[f"dr{by_name}"]) <= {"", *map(str, scale)}
    for table in (tmp_path / "out.csv", *(tmp_path / "run").glob("*.csv")):
        assert '"=1+1"' not in table.read_text("utf-8-sig")


def test_the_command_line_and_a_study_speak_in_the_clinics_numbers(eyes, tmp_path):
    spreadsheet(eyes, tmp_path, SCALES["2 to 6"], 0)
    shutil.copy(tmp_path / "000.jpg", tmp_path / "001.jpg")
    data = capkit.load(tmp_path / "grades.csv")
    said = command("audit", tmp_path / "grades.csv")
    assert "Scale of dr: 2, 3, 4, 5, 6." in said and f"dr {data.table['dr'][0]})" in said
    line = ["--data", tmp_path / "grades.csv", "--preset", "smoke", "--set", "size=32", "epochs=1"]
    command("train", "ce", "--out", tmp_path / "run", *line)
    assert set(pd.read_csv(tmp_path / "run/split.csv")["dr"]) == {2, 3, 4, 5, 6}
    found = capkit.study("ce", data, seeds=1, **SMALL)
    assert found.means()["value"].item() == pytest.approx(found.table["qwk"].iloc[-1])
    assert data.with_wrong_labels(1.0).table["dr"].isin(range(2, 7)).all()
    assert set(capkit.load(tmp_path / "grades.csv", merge=[0, 1, 2, 3, 3]).table["dr"]) == {
        2,
        3,
        4,
        5,
    }


def test_a_tables_own_columns_are_never_lost(quick, eyes):
    run = quick(epochs=1)
    frame = eyes.table[["path", "dr"]][::-7].assign(warning="mine", dr_p0=7)
    found = run.predict(frame)
    assert found.index.equals(frame.index) and found["given_dr"].equals(frame["dr"])
    assert run.predict(frame[["path", "dr"]])["true_dr"].equals(frame["dr"])
    assert set(found["given_warning"]) == {"mine"} and set(found["given_dr_p0"]) == {7}
    assert found["dr"].tolist() == run.predict(frame["path"])["dr"].tolist()
    odd = frame.rename(columns={"path": "Bild"})
    assert run.predict(odd, column="Bild")["dr"].equals(found["dr"])


def test_grades_from_one_beside_a_bare_array_are_refused():
    with pytest.raises(ValueError, match=r"from 0 to 2.*dr_p1 to dr_p5"):
        capkit.score([1, 2, 3], np.eye(3))


@pytest.mark.parametrize("column", ["grade", "dme"])
def test_the_grade_none_that_pandas_has_lost_is_noticed(eyes, tmp_path, column):
    table = pd.DataFrame({"image": eyes.table["path"], "grade": np.arange(60) % 3})
    table[column] = np.take(NAMES, eyes.table["dr"])
    table.to_csv(tmp_path / "grades.csv", index=False)
    with pytest.raises(ValueError, match="keep_default_na=False"):
        capkit.load(pd.read_csv(tmp_path / "grades.csv"))
    assert len(capkit.load(pd.read_csv(tmp_path / "grades.csv", keep_default_na=False)).table) == 60
    assert len(capkit.load(pd.read_csv(tmp_path / "grades.csv"), ungraded=[""]).table) < 60


def test_a_sorted_categorical_of_unknown_names_is_refused(eyes):
    quality = pd.Categorical(np.take(["good", "fair", "poor"], np.arange(60) % 3), ordered=True)
    frame = pd.DataFrame({"image": eyes.table["path"], "grade": quality})
    with pytest.raises(ValueError, match=r"fair < good < poor.*grades="):
        capkit.load(frame)
    with pytest.raises(ValueError, match="order="):
        capkit.OrdinalClassifier().fit(np.eye(60), frame["grade"])
    assert capkit.load(frame, grades=["good", "fair", "poor"]).grades()[:3].tolist() == [0, 1, 2]


@pytest.mark.parametrize("row", ["глаз{n}.jpg,{n},{grade}", "{n}.jpg,П{n},{grade}"])
def test_a_table_in_another_code_page_is_refused_by_name(clinic, row):
    text = "image,patient,grade\n" + "\n".join(row.format(n=n, grade=n % 2) for n in range(4))
    with pytest.raises(ValueError, match=r"Windows-1251.*UTF-8"):
        capkit.load(clinic(text.encode("cp1251"), [f"{n}.jpg" for n in range(4)]))
