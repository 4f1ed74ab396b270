"""Paint a simulated fundus photograph that shows given lesions.

A position is a complex number, with the retina as the unit disc, so that turning is multiplying.
"""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIDE = 336
CANVAS = 2 * SIDE  # shapes are drawn large and reduced, which smooths their edges
DISC_DIAMETER = 0.27
BLOOD, VEIN, ARTERY = (96, 14, 10), (105, 22, 20), (150, 38, 24)
Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Lesions:
    """What is wrong with an eye, and the clinical rules that grade it.

    DR follows the international scale (Wilkinson et al. 2003) and DME follows IDRiD's (Porwal et
    al. 2018). Hard exudates count towards DME alone, so that the two diseases can be set apart.
    """

    microaneurysms: int = 0
    haemorrhages: tuple[int, ...] = (0, 0, 0, 0)  # in each quadrant
    cotton_wool_spots: int = 0
    beaded_quadrants: int = 0  # with venous beading
    irma: int = 0  # intraretinal microvascular abnormalities
    new_vessels: int = 0
    preretinal_haemorrhages: int = 0
    exudates: int = 0
    exudate_distance: float = math.inf  # of the nearest from the macula's centre, in disc diameters

    @property
    def dr(self) -> int:
        if self.new_vessels or self.preretinal_haemorrhages:
            return 4
        if min(self.haemorrhages) > 20 or self.beaded_quadrants >= 2 or self.irma:  # the 4-2-1 rule
            return 3
        if any(self.haemorrhages) or self.cotton_wool_spots or self.beaded_quadrants:
            return 2
        return 1 if self.microaneurysms else 0

    @property
    def dme(self) -> int:
        if not self.exudates:
            return 0
        return 2 if self.exudate_distance <= 1 else 1


@dataclass(frozen=True)
class Camera:
    tint: tuple[float, float, float]
    blur: float  # at most, in pixels
    noise: float  # of 255
    vignette: float
    haze: float


CAMERAS = {
    "standard": Camera((1.0, 1.0, 1.0), blur=0.7, noise=2.0, vignette=0.45, haze=0.0),
    "cool": Camera((0.8, 1.08, 1.6), blur=0.8, noise=2.5, vignette=0.3, haze=0.05),
    "dim": Camera((0.62, 0.58, 0.6), blur=0.9, noise=4.0, vignette=0.7, haze=0.0),
    "hazy": Camera((1.0, 1.05, 1.1), blur=1.5, noise=2.0, vignette=0.4, haze=0.22),
}


def paint(
    lesions: Lesions,
    camera: Camera,
    rng: np.random.Generator,
    subtlety: float = 0.0,
    lesion_size: float = 1.0,
    aligned: bool = False,
) -> Image.Image:
    """One eye, left or right, with these lesions, as this camera would show it."""
    eye = _Eye(rng, subtlety, lesion_size, aligned)
    eye.paint_vessels(lesions.beaded_quadrants)
    eye.paint_red_lesions(lesions)
    eye.paint_pale_lesions(lesions)
    eye.paint_harmless_spots()
    picture = _photograph(eye.canvas.reduce(2), camera, rng)
    mirrored = not aligned and rng.integers(2)
    return picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else picture


class _Eye:
    def __init__(
        self,
        rng: np.random.Generator,
        subtlety: float,
        lesion_size: float = 1.0,
        aligned: bool = False,
    ) -> None:
        self.rng, self.aligned = rng, aligned
        # Eyes differ in how faint their lesions are, and in how blotchy the retina behind them is.
        # A generator of its own draws that, so that subtlety moves no vessel and no lesion.
        fading, blotchiness = subtlety * rng.spawn(1)[0].uniform([0.6, 0], 1)
        self.contrast, self.scale = 1 - 0.9 * float(fading), lesion_size * (1 - 0.4 * float(fading))
        self.grain = 0.018 + 0.05 * float(blotchiness)
        self._begin("landmarks")
        self.macula = complex(self.rng.normal(-0.08, 0.04), self.rng.normal(0.02, 0.04))
        self.disc = self.macula + cmath.rect(2.5 * DISC_DIAMETER, self.rng.normal(-0.1, 0.08))
        self.rng = rng  # even an aligned eye has a pigment of its own
        background = self._background().resize((SIDE, SIDE), Image.Resampling.BILINEAR)
        self.canvas = background.resize((CANVAS, CANVAS), Image.Resampling.NEAREST)
        self.pen = ImageDraw.Draw(self.canvas, "RGBA")

    def _begin(self, part: str) -> None:
        """Aligned eyes all draw a part from the same numbers, so its nth lesion has one place."""
        if self.aligned:
            self.rng = np.random.default_rng(list(part.encode()))

    def _background(self) -> Image.Image:
        grid = _grid(SIDE // 2)
        pigment = np.array([200.0, 96.0, 44.0]) * self.rng.uniform(0.85, 1.12)
        pigment *= self.rng.normal(1, [0.03, 0.06, 0.12])
        mottle = 0.04 * self._clouds(6) + self.grain * self._clouds(40)
        macula = np.exp(-((np.abs(grid - self.macula) / 0.15) ** 2))[..., None]
        colour = pigment * (1 + mottle[..., None]) * (1 - macula * [0.3, 0.42, 0.35])
        reach = np.abs(grid - self.disc)[..., None] / (DISC_DIAMETER / 2)
        colour += (np.array([250, 185, 110]) - colour) / (1 + reach**12)
        colour += (np.array([255, 232, 180]) - colour) * np.exp(-((reach / 0.45) ** 2))
        return Image.fromarray(colour.clip(0, 255).astype(np.uint8))

    def _clouds(self, cells: int) -> np.ndarray:
        coarse = Image.fromarray(self.rng.normal(size=(cells, cells)).astype(np.float32))
        return np.asarray(coarse.resize((SIDE // 2, SIDE // 2), Image.Resampling.BICUBIC))

    def paint_vessels(self, beaded_quadrants: int) -> None:
        self._begin("vessels")
        # Two arcades curve round the macula, and two straighter trunks run the other way.
        trunks = [(side * 1.7, side * 0.145, 34) for side in (1, -1)]
        trunks += [(side * 0.9, side * -0.03, 14) for side in (1, -1)]
        for quadrant, (heading, bend, steps) in enumerate(trunks):
            for colour, width, turn in ((ARTERY, 0.014, 0.22), (VEIN, 0.021, 0.0)):
                start = heading + turn * np.sign(heading) + self.rng.normal(0, 0.1)
                path = self._vessel(self.disc, start, bend, steps, width, colour)
                if colour == VEIN and quadrant < beaded_quadrants:
                    for bead in path[3:16]:
                        self._lesion(bead, 0.018, VEIN, 220)

    def _vessel(
        self, at: complex, heading: float, bend: float, steps: int, width: float, colour: Colour
    ) -> list[complex]:
        path = [at]
        for step in range(steps):
            heading += bend * 0.94**step + self.rng.normal(0, 0.08)
            path.append(path[-1] + cmath.rect(0.045, heading))
            if abs(path[-1] - self.macula) < 0.15 or abs(path[-1]) > 1.05:
                break
            now = width * (1 - 0.65 * step / steps)
            self._line(path[-2:], now, colour, int(min(215, 60 + now * 11000)))
            if step > 2 and now > 0.0065 and self.rng.uniform() < 0.22:
                fork = heading + (-1) ** step * self.rng.uniform(0.5, 1.1)
                self._vessel(path[-1], fork, 0, int(self.rng.integers(6, 14)), now * 0.6, colour)
        return path

    def paint_red_lesions(self, lesions: Lesions) -> None:
        self._begin("microaneurysms")
        for _ in range(lesions.microaneurysms):
            self._lesion(self._somewhere(), self.rng.uniform(0.008, 0.013), BLOOD, 225)
        for quadrant, count in enumerate(lesions.haemorrhages):
            self._begin(f"haemorrhages {quadrant}")
            for _ in range(count):
                self._blot(self._somewhere(quadrant), self.rng.uniform(0.01, 0.026), BLOOD, 130)
        self._begin("irma")
        for _ in range(lesions.irma):
            self._tangle(self._somewhere(), strands=3, reach=0.013)
        self._begin("new vessels")
        for tuft in range(lesions.new_vessels):
            self._tangle(self._somewhere() if tuft else self.disc, strands=16, reach=0.022)
        self._begin("pools")
        for _ in range(lesions.preretinal_haemorrhages):
            # Blood in front of the retina settles, and so has a level top.
            pool = _box(self._somewhere(), self.rng.uniform(0.09, 0.2) * self.scale)
            self.pen.chord(pool, 0, 180, fill=(*BLOOD, self._faded(225)))

    def paint_pale_lesions(self, lesions: Lesions) -> None:
        self._begin("cotton wool")
        for _ in range(lesions.cotton_wool_spots):
            at = self._somewhere()
            for radius in np.linspace(0.015, self.rng.uniform(0.03, 0.05), 4):
                self._blot(at, radius, (240, 205, 170), 22)
        self._begin("exudates")
        bearing = self.rng.uniform(0.7, 2 * math.pi - 0.7)  # away from the disc
        for exudate in range(lesions.exudates):
            beyond = abs(self.rng.normal(0, 0.35)) if exudate else 0
            distance = (lesions.exudate_distance + beyond) * DISC_DIAMETER
            at = self.macula + cmath.rect(distance, bearing + self.rng.normal(0, 0.09) / distance)
            self._blot(at, self.rng.uniform(0.007, 0.018), (252, 222, 105), 170)

    def paint_harmless_spots(self) -> None:
        """Drusen and dust on the lens are no disease, but can be taken for one."""
        self._begin("harmless")
        uniform = self.rng.uniform
        for _ in range(self.rng.poisson(1.5)):
            self._spot(self._somewhere(), uniform(0.008, 0.016), (240, 190, 110), 90)
        for _ in range(self.rng.poisson(0.8)):
            self._spot(self._somewhere(), uniform(0.008, 0.02), (70, 45, 35), 80)

    def _somewhere(self, quadrant: int | None = None) -> complex:
        turns = self.rng.uniform() if quadrant is None else (quadrant + self.rng.uniform()) / 4
        return cmath.rect(0.88 * math.sqrt(self.rng.uniform(0.02, 1)), 2 * math.pi * turns)

    def _tangle(self, at: complex, strands: int, reach: float) -> None:
        for _ in range(strands):
            headings = self.rng.uniform(0, 2 * math.pi) + self.rng.normal(0, 0.8, 9).cumsum()
            path = at + (reach * self.scale * np.exp(1j * headings)).cumsum()
            self._line(path, 0.006, (135, 18, 16), self._faded(200))

    def _blot(self, at: complex, radius: float, colour: Colour, opacity: int) -> None:
        for x, y in self.rng.normal(0, radius * 0.4, (3, 2)):
            self._lesion(at + complex(x, y) * self.scale, radius * 0.8, colour, opacity)

    def _lesion(self, at: complex, radius: float, colour: Colour, opacity: int) -> None:
        self._spot(at, radius * self.scale, colour, self._faded(opacity))

    def _faded(self, opacity: int) -> int:
        return round(opacity * self.contrast)

    def _spot(self, at: complex, radius: float, colour: Colour, opacity: int) -> None:
        self.pen.ellipse(_box(at, radius), fill=(*colour, opacity))

    def _line(self, path: Sequence[complex], width: float, colour: Colour, opacity: int) -> None:
        pixels = max(1, round(width * CANVAS / 2))
        self.pen.line([_pixel(at) for at in path], fill=(*colour, opacity), width=pixels)


def _photograph(retina: Image.Image, camera: Camera, rng: np.random.Generator) -> Image.Image:
    blur = ImageFilter.GaussianBlur(camera.blur * rng.uniform(0.6, 1))
    colour = np.asarray(retina.filter(blur), dtype=np.float32)
    colour += camera.haze * (np.float32(190) - colour)
    grid = _grid(SIDE)
    light = 1 - camera.vignette * np.abs(grid - complex(*rng.normal(0, 0.12, 2))) ** 2
    colour *= (light * rng.uniform(0.85, 1.1))[..., None] * np.array(camera.tint, np.float32)
    colour += camera.noise * rng.standard_normal((SIDE, SIDE, 1), dtype=np.float32)
    colour *= ((0.97 - np.abs(grid)) * SIDE / 2).clip(0, 1)[..., None]
    return Image.fromarray(colour.clip(0, 255).astype(np.uint8))


@cache
def _grid(side: int) -> np.ndarray:
    axis = np.linspace(-1, 1, side, dtype=np.float32)
    return axis + 1j * axis[:, None]


def _pixel(at: complex) -> tuple[float, float]:
    return (at.real + 1) * CANVAS / 2, (at.imag + 1) * CANVAS / 2


def _box(at: complex, radius: float) -> tuple[float, float, float, float]:
    return *_pixel(at - radius * (1 + 1j)), *_pixel(at + radius * (1 + 1j))
