"""How a lesson begins, reads recorded scores, and writes computed numbers into its prose."""

from typing import Any

import numpy as np
import pandas as pd
from huggingface_hub.utils import disable_progress_bars
from IPython.display import Markdown, display
from scipy import stats

from capkit import Dataset, load
from capkit.data.simulated import FEW_HARDER, HARDER
from capkit.evaluation.arrays import as_floats
from capkit.utils.messages import check_number, unknown_name
from capkit.utils.storage import lessons_folder
from capkit.zoo.recipes import PRESETS


def begin(data: str, preset: str, seed: int, *, harder: bool = False, **switches: bool) -> Dataset:
    """Check and echo a lesson's DATA, PRESET, SEED and switches, and return its `Dataset`.

    With `harder`, simulated images have subtle lesions, on which a model errs about as much as on
    real ones: 600 to train on and 1,000 to test on, or 200 and 100 at the preset "smoke". They
    are the same for every seed. Other data are not affected.
    """
    if preset not in PRESETS:
        raise unknown_name("PRESET", preset, PRESETS)
    check_number("SEED", seed, 0, 2**32 - 1, whole=True)
    for name, value in switches.items():
        if not isinstance(value, bool):
            raise ValueError(f"{name} must be True or False, not {value!r}.")
    try:
        loaded = load(str(data))
    except (ValueError, FileNotFoundError) as error:
        raise ValueError(f"DATA: {error}") from None
    if "test" not in set(loaded.table["split"]):
        raise ValueError(f"DATA: {data} has no test split. Lesson 10 takes such data, as OWN.")
    disable_progress_bars()  # they are widgets, which a saved notebook reopens as an error
    echoed = {"DATA": data, "PRESET": preset, "SEED": seed} | switches
    print(", ".join(f"{name}={value!r}" for name, value in echoed.items()))
    if data == "auto" and loaded.name == "simulated":
        print("IDRiD is not in $CAPKIT_DATA/idrid, so this lesson uses simulated images.")
    if harder and data in ("auto", "simulated") and loaded.name == "simulated":
        loaded = load("simulated", **(FEW_HARDER if preset == "smoke" else HARDER))
        print("These simulated images have subtle lesions, so that a model makes mistakes on them.")
    print(loaded)
    return loaded


def difference(new: Any, old: Any) -> str:
    """Put into words how much a score changed over paired seeds, and whether that is noise.

    A plain number is compared with every seed. The interval is Student's t, and the verdict gives
    the sign alone, since more is not always better.

    >>> difference([0.80, 0.83, 0.90], [0.70, 0.75, 0.79])
    '+0.097 (95% interval +0.059 to +0.135 over 3 seeds), which is **clearly above zero**'
    """
    new, old = as_floats(new), as_floats(old)
    shapes = {new.shape, old.shape} - {()}
    if len(shapes) > 1 or any(len(shape) > 1 or 0 in shape for shape in shapes):
        raise ValueError(f"Give one score for each seed, not shapes {new.shape} and {old.shape}.")
    if not (np.isfinite(new).all() and np.isfinite(old).all()):
        return "an amount that is undefined on these data"
    gaps = np.atleast_1d(new - old)
    mean, seeds = gaps.mean(), len(gaps)
    if seeds == 1:
        return f"{mean:+z.3f} (one seed gives no interval)"
    if np.ptp(gaps) <= 1e-6 * max(abs(new).max(), abs(old).max()):  # they may have been float32
        return f"{mean:+z.3f} (the same for all {seeds} seeds, which gives no interval)"
    low, high = stats.t.interval(0.95, seeds - 1, loc=mean, scale=stats.sem(gaps))
    side = "above" if low > 0 else "below"
    verdict = "within noise" if low <= 0 <= high else f"clearly {side} zero"
    interval = f"95% interval {low:+z.3f} to {high:+z.3f} over {seeds} seeds"
    return f"{mean:+z.3f} ({interval}), which is **{verdict}**"


def recorded(name: str) -> pd.DataFrame:
    """Read a table that comes with the lessons, such as "trained-claims"."""
    tables = {path.stem: path for path in sorted(lessons_folder().glob("results/*.csv"))}
    if name not in tables:
        raise unknown_name("recorded table", name, tables)
    return pd.read_csv(tables[name])


def say(text: str) -> None:
    """Show Markdown without its indentation, so that prose can quote the numbers just computed."""
    display(Markdown("\n".join(line.strip() for line in text.strip().splitlines())))
