"""Take the README's pictures from the executed lessons. `make lessons` executes those anew."""

import base64
from pathlib import Path

import nbformat

from capkit.course.lessons import find_lesson

PICTURES = {  # the lesson, and the call that draws it
    "grades.jpeg": ("00", "plots.eyes("),
    "soft_labels.png": ("03", "explorers.soft_label_head("),
}

for name, (lesson, call) in PICTURES.items():
    target = Path(__file__).with_name(name)
    cells = nbformat.read(find_lesson(lesson), as_version=4).cells
    (cell,) = (cell for cell in cells if cell.cell_type == "code" and call in cell.source)
    target.write_bytes(base64.b64decode(cell.outputs[-1].data[f"image/{target.suffix[1:]}"]))
    print(f"figures/{name}")
