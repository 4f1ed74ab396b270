"""Draw the lessons' diagrams, and the README's moving picture."""

import io
from pathlib import Path

from diagrams import autoencoders, cap_wae, course, detach
from eye import labelled_eye
from PIL import Image

from capkit.explorers.panels import Planes
from capkit.explorers.plane import Choices, Plane, eyes_of
from capkit.explorers.widgets import as_png

HERE = Path(__file__).parent
DIAGRAMS = {
    "eye": labelled_eye(),
    "autoencoders": autoencoders(),
    "cap_wae": cap_wae(),
    "cap_wae_prior": cap_wae("This lesson in CAP-WAE: the prior", ["prior"]),
    "cap_wae_mmd": cap_wae("This lesson in CAP-WAE: MMD", ["mmd"]),
    "cap_wae_labels": cap_wae("This lesson in CAP-WAE: soft labels and regression", ["labels"]),
    "cap_wae_maoc": cap_wae("This lesson in CAP-WAE: MAOC", ["maoc"]),
    "detach": detach(),
    "detach_daw": detach("This lesson in DETACH: its loss, DAW", ["daw"]),
    **{f"course_{number}": course(number) for number in ("00", "08", "09", "10", "11", "12")},
    "course": course(),
}


def moving_playground(target):
    """It trains under a strong Gaussian prior, then under the AGGD, then with MAOC too."""
    eyes, frames, durations = eyes_of("simulated", "laptop", 0), [], []
    for title, choices in {
        "Gaussian prior": Choices(prior="gaussian", weight=10, maoc=False),
        "AGGD prior": Choices(weight=10, maoc=False),
        "AGGD prior and MAOC": Choices(weight=10),
    }.items():
        plane = Plane(eyes, choices, 0)
        for steps in [2] * 10 + [5] * 6 + [10] * 10:  # most happens early
            figure = Planes({f"{title}, step {plane.advance(steps).steps}": plane}).figure()
            frames.append(Image.open(io.BytesIO(as_png(figure))).convert("RGB"))
            durations.append(110)
        durations[-1] = 1800
    palette = frames[-1].quantize(96)
    first, *rest = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    first.save(target, save_all=True, append_images=rest, duration=durations, loop=0)


for name, sheet in DIAGRAMS.items():
    sheet.save(HERE.parent / f"notebooks/figures/{name}.png")
moving_playground(HERE / "playground.gif")
