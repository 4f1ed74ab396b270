"""What is wrong with a simulated eye, and the clinical rules that grade it.

DR follows the international scale (Wilkinson et al. 2003) and DME follows IDRiD's (Porwal et al.
2018). Hard exudates count towards DME alone, so that the two diseases can be set apart.
"""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Lesions:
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


def draw_lesions(dr: int, dme: int, random: np.random.Generator) -> Lesions:
    """Lesions that earn these grades, from barely to plainly, so that some eyes are hard."""
    burden = random.uniform()

    def some(least: int, most: int) -> int:
        return least + int(random.binomial(most - least, burden))

    def quadrants(least: int, most: int) -> tuple[int, ...]:
        return tuple(some(least, most) for _ in range(4))

    haemorrhages, beaded, irma = quadrants(0, 0), 0, 0
    if dr == 2:
        haemorrhages, beaded = quadrants(1, 16), int(random.uniform() < 0.15)
    elif dr == 3:
        rule = random.choice([4, 2, 1], p=[0.7, 0.15, 0.15])
        haemorrhages = quadrants(21, 34) if rule == 4 else quadrants(10, 20)
        beaded, irma = some(2, 4) if rule == 2 else 0, some(1, 3) if rule == 1 else 0
    elif dr == 4:
        haemorrhages, beaded = quadrants(8, 34), some(0, 3)
    return Lesions(
        microaneurysms=some(2, 14) if dr else 0,
        haemorrhages=haemorrhages,
        cotton_wool_spots=some(0, dr + 1) if dr >= 2 else 0,
        beaded_quadrants=beaded,
        irma=irma,
        new_vessels=some(1, 4) if dr == 4 else 0,
        preretinal_haemorrhages=int(dr == 4 and random.uniform() < 0.5),
        exudates=int(random.integers(4, 30)) if dme else 0,
        exudate_distance=(math.inf, random.uniform(1.15, 2.1), random.uniform(0.1, 0.9))[dme],
    )
