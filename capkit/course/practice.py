"""A clinic to practise on."""

import io
from pathlib import Path

from PIL import Image

import capkit
from capkit.data.photographs import prepare
from capkit.data.scales import own_numbers
from capkit.utils.storage import replacing


def practice_clinic(data: "capkit.Dataset", folder: str | Path) -> Path:
    """Write a clinic's photographs and spreadsheet, with the faults that real ones have.

    It takes from 15 to 300 photographs from outside the test split, and invents their patients.
    One grade is mistyped, one photograph is ungraded, one is very dark, and one is filed twice
    with different grades. It returns the table's path. A table that is there is left as it is.
    """
    table, task = Path(folder, "grades.csv"), data.tasks[0]
    if table.exists():
        return table
    names = data.grade_names[task]
    rows = data.table.query("split != 'test'").sample(frac=1, random_state=0).head(300)
    grades = [names[own_numbers(names).index(number)] for number in rows[task]]
    pixels = [prepare(path, 448, data.crop).pixels for path in rows["path"]]

    grades[4] += "?"  # mistyped
    grades[9] = ""  # ungraded
    pixels[14] = pixels[14] // 8  # very dark
    pixels.append(pixels[0])  # filed twice, under another grade
    grades.append(next(name for name in names if name != grades[0]))

    Path(folder, "photos").mkdir(parents=True, exist_ok=True)
    lines = ["Practice clinic: screening round", "", "Patient ID;Photo;Diagnosis"]
    for number, (picture, grade) in enumerate(zip(pixels, grades, strict=True), 1):
        # Saving straight to a file, Pillow can miss that a full disk cut the write short.
        Image.fromarray(picture).save(encoded := io.BytesIO(), "JPEG", quality=92)
        with replacing(Path(folder, "photos", f"{number:04d}.JPG")) as draft:
            draft.write_bytes(encoded.getvalue())
        lines.append(f"P{(number + 1) // 2};{number};{grade}")
    with replacing(table) as draft:
        draft.write_text("\n".join(lines) + "\n", encoding="utf-8-sig")  # for Excel
    return table
