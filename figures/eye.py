"""A simulated eye that has every kind of lesion, with each one named."""

from functools import cache
from unittest.mock import patch

import numpy as np
from sheet import GREY, INK, Sheet

from capkit.data import fundus

LESIONS = fundus.Lesions(
    microaneurysms=3,
    haemorrhages=(3, 0, 0, 0),
    cotton_wool_spots=1,
    beaded_quadrants=1,
    irma=1,
    new_vessels=2,
    preretinal_haemorrhages=1,
    exudates=14,
    exudate_distance=0.9,
)
PLACES = {  # in the order in which they are painted
    "microaneurysms": [-0.5 - 0.66j, -0.45 - 0.69j, -0.45 - 0.62j],
    "haemorrhages": [-0.72 - 0.3j, -0.66 - 0.34j, -0.66 - 0.26j],
    "irma": [-0.66 + 0.4j],
    "new vessels": [0.52 - 0.58j],
    "preretinal": [0.2 + 0.7j],
    "cotton wool": [-0.36 + 0.72j],
}


@cache
def painted(seed=3):
    """The painter's full-size canvas, and where things are on it."""
    queue, found = [place for places in PLACES.values() for place in places], {}

    class Posed(fundus._Eye):
        def _somewhere(self, quadrant=None):
            return queue.pop(0) if queue else 2 + 2j  # harmless spots fall outside

        def _vessel(self, at, heading, bend, steps, width, colour):
            path = super()._vessel(at, heading, bend, steps, width, colour)
            if at == self.disc and colour == fundus.VEIN:
                found.setdefault("beading", path[7])
                found["eye"] = self
            return path

        def _tangle(self, at, strands, reach):
            if at != self.disc:  # which is labelled as healthy
                super()._tangle(at, strands, reach)

        def _blot(self, at, radius, colour, opacity):
            if colour[0] > 250:  # only exudates are this bright
                found.setdefault("each exudate", []).append(at)
            super()._blot(at, radius, colour, opacity)

    with patch.object(fundus, "_Eye", Posed):
        fundus.paint(LESIONS, fundus.CAMERAS["standard"], np.random.default_rng(seed))
    eye = found["eye"]
    places = {name: np.mean(spots) for name, spots in PLACES.items()}
    places |= {"beading": found["beading"], "exudates": np.mean(found["each exudate"])}
    return eye.canvas, places | {"disc": eye.disc, "macula": eye.macula}


def labelled_eye():
    sheet, (picture, places) = (
        Sheet(480, "A simulated eye, with every kind of lesion", colours=40),
        painted(),
    )
    centre, radius = 400 + 258j, 210
    sheet.eye(centre.real, centre.imag, radius, picture)
    left = [
        ("microaneurysms", 15, 60, "Microaneurysms", "tiny red dots;\nalone, DR grade 1"),
        ("exudates", 30, 130, "Hard exudates", "yellow specks; nearer the\nmacula is worse DME"),
        ("haemorrhages", 18, 200, "Haemorrhages", "red blots; grade 2,\nor 3 if very many"),
        ("macula", 27, 270, "Macula", "healthy: the centre\nof sharp vision"),
        ("irma", 17, 345, "IRMA", "small twisted vessels;\ngrade 3"),
        ("cotton wool", 16, 420, "Cotton-wool spot", "a pale, soft patch;\ngrade 2"),
    ]
    right = [
        ("new vessels", 30, 75, "New vessels", "a fragile tangle;\ngrade 4"),
        ("disc", 33, 190, "Optic disc", "healthy: where nerve\nand vessels enter"),
        ("beading", 16, 305, "Venous beading", "a lumpy vein; grade 3\nif in two quadrants"),
        ("preretinal", 36, 420, "Preretinal bleed", "a pool with a level top;\ngrade 4"),
    ]
    for x, side, align, labels in ((172, 1, "right", left), (628, -1, "left", right)):
        for name, ring, y, title, note in labels:
            at, start = centre + radius * places[name], complex(x + 6 * side, y)
            end = at + ring * (start - at) / abs(start - at)
            outline = at + ring * np.exp(1j * np.linspace(0, 2 * np.pi))
            sheet.line(outline.real, outline.imag, "white", 1.3)
            sheet.line([start.real, end.real], [start.imag, end.imag], INK, 0.9)
            sheet.text(x, y, title, 13.5, weight="bold", ha=align)
            sheet.text(x, y + 11, note, 12, GREY, ha=align, va="top")
    return sheet
