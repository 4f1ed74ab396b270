"""The front page: front.md, filled in with the README's opening and four large retinas."""

import re
from pathlib import Path

import numpy as np
from PIL import Image
from retinas import SOURCE, has_idrid, idrid_rows

import capkit
from capkit.data.photographs import retina_box

TEMPLATE = Path(__file__).with_suffix(".md")
SIDE = 1200  # the most pixels across a photograph
# For each grade, one of IDRiD's training photographs in which its signs are plain to see.
PHOTOGRAPHS = {0: "IDRiD_138", 2: "IDRiD_029", 3: "IDRiD_001", 4: "IDRiD_005"}
SIGNS = {
    0: ("no disease", "The bright disc is where the blood vessels enter the eye."),
    2: ("moderate", "Vessels leak. Red dots are blood, and yellow specks are fat."),
    3: ("severe", "The damage has spread across the retina."),
    4: ("proliferative", "Fragile new vessels grow, and can bleed into the eye."),
}
MILD = "Grade 1 is left out, because its few tiny dots would be hard to see."
REAL = f"""These real retinas and their grades are from the Indian Diabetic Retinopathy Image
Dataset, {SOURCE}. The photographs were cropped and reduced. Select one to enlarge it."""
SIMULATED = "These retinas are simulated: capkit painted them."


def page(readme: str, source: Path) -> str:
    """`readme` has the site's addresses in its links. The photographs are written to `source`."""
    passages = re.split(r"(?m)^!\[.*\)$", readme.partition("\n## ")[0])
    if len(passages) != 3:
        raise ValueError(
            "The site's front page expects two pictures before the README's first section. It "
            "takes the paragraph above the first, and all that lies between the two."
        )
    disease, papers = passages[0].strip().split("\n\n")[-1], passages[1].strip()
    template = TEMPLATE.read_text(encoding="utf-8")
    return template.format(disease=disease, papers=papers, retinas=_retinas(source))


def _retinas(source: Path) -> str:
    if has_idrid():
        table, kind, credit = idrid_rows(list(PHOTOGRAPHS.values())), "real", REAL
    else:
        table, kind, credit = capkit.load("simulated", n=60).table, "simulated", SIMULATED
    blocks = ['<div class="retinas">']
    for grade, (name, signs) in SIGNS.items():
        file = f"files/grade-{grade}.jpg"
        _cropped(table["path"][table["dr"] == grade].iloc[0]).save(source / file, quality=88)
        picture = f"![A {kind} retina of grade {grade}. {signs}]({file})"
        label = f"Grade {grade}, {name}" + (" (simulated)" if kind == "simulated" else "")
        blocks += ["<div>", picture, f"**{label}.** {signs}", "</div>"]
    note = f'<p class="aside credit">{credit} {MILD}</p>'
    return "\n\n".join([*blocks, "</div>", note])


def _cropped(path: str) -> Image.Image:
    with Image.open(path) as file:
        picture = file.convert("RGB")
    picture = picture.crop(retina_box(np.asarray(picture)))
    picture.thumbnail((SIDE, SIDE), Image.Resampling.LANCZOS)
    return picture
