"""From pictures of more than 8 bits to pictures of 8.

Sensors fill 10 to 14 of a file's 16 bits, and few files say how many. So the value that stands for
white is found once for a whole data set, and a run keeps it.
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image

WHITES = tuple(2**bits - 1 for bits in (1, 8, 10, 12, 14, 16, 24, 32))
DIMMEST_RETINA = 16  # of 255
ROUNDING = 1e-3  # how far arithmetic on floats may carry them past black or white


@dataclass
class Depth:
    white: int = 0  # the data set's. With 0, a picture gets the one that it needs
    needed: int = 0  # by the picture that was read, if it is deep and states no white of its own

    def picture(self, values: np.ndarray, stated: float = 0) -> Image.Image:
        """From grey or RGB values, channels last, perhaps with an alpha that has its own scale."""
        values = np.atleast_3d(np.nan_to_num(values, posinf=0, neginf=0))
        colours = 3 if values.shape[2] >= 3 else 1
        light, alpha = values[..., :3] if colours == 3 else values[..., 0], values[..., colours:]
        if light.min() < -0.01 * light.max() or is_rescaled(light):
            raise ValueError(
                f"its values run from {light.min():g} to {light.max():g}, so black and white are "
                "not known. Save it with 8 bits"
            )
        picture = _eight_bits(light, stated or self._white_of(light))
        if alpha.size:
            picture.putalpha(_eight_bits(alpha[..., 0], Depth()._white_of(alpha[..., 0])))
        return picture

    def _white_of(self, values: np.ndarray) -> float:
        high = float(values.max())
        if values.dtype.kind == "f":
            return next((white for white in WHITES if white + ROUNDING >= high), high)
        if 255 < high < 2**16 and not ((values % 257).any() and (values % 256).any()):
            return 2**16 - 1  # a picture of 8 bits, stretched to 16
        bright = np.quantile(values[values > 0], 0.999) if high else 0  # but for hot pixels
        fitting = (white for white in WHITES[values.ndim == 3 :] if white >= bright)
        self.needed = min(next(fitting, int(high)), np.iinfo(values.dtype).max)
        if self.white and bright > 2 * self.white:
            raise ValueError(
                f"its values reach {bright:.0f}, and white was {self.white} in training. "
                "Save it with 8 bits"
            )
        return self.white or self.needed


def is_rescaled(values: np.ndarray) -> bool:
    """Fractions a little above 1, which would be black on a scale of 255."""
    return bool(1 + ROUNDING < values.max() < DIMMEST_RETINA and (values != values.round()).any())


def _eight_bits(values: np.ndarray, white: float) -> Image.Image:
    if white == 2**16 - 1 and values.ndim == 3 and values.dtype.kind in "ui":
        return Image.fromarray((values.clip(0, 2**16 - 1) >> 8).astype(np.uint8))  # as Pillow would
    return Image.fromarray((values.astype("f4") * (255 / white)).round().clip(0, 255).astype("u1"))
