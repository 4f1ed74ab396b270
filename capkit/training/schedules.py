"""The learning rate, as a function of the run so far, so that resuming has nothing to restore."""

import math
from collections.abc import Sequence

from capkit.training.settings import Settings

RISE = 0.15  # the share of a one-cycle run in which the rate climbs
PLATEAU_FACTOR = 0.2  # CAP-WAE §4.2


def learning_rate(settings: Settings, done: float, past_qwk: Sequence[float]) -> float:
    """The rate when the share `done` of the run is over, after epochs that scored `past_qwk`."""
    if settings.schedule == "one-cycle":
        if done < RISE:
            return settings.lr * (0.04 + 0.96 * done / RISE)
        return settings.lr * (1 + math.cos(math.pi * (done - RISE) / (1 - RISE))) / 2
    rate, best, waited = settings.lr, -math.inf, 0
    if settings.schedule == "plateau":
        patience = max(1, round(settings.patience_fraction * settings.epochs))
        for qwk in past_qwk:
            best, waited = (qwk, 0) if qwk > best else (best, waited + 1)  # NaN is no gain
            if waited > patience:
                rate, waited = rate * PLATEAU_FACTOR, 0
    return rate
