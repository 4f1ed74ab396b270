"""How a lesson begins, reads recorded scores, and writes computed numbers into its prose."""

from inspect import cleandoc
from typing import Any

import numpy as np
import pandas as pd
from huggingface_hub.utils import disable_progress_bars
from IPython.display import Markdown, display
from numpy.typing import ArrayLike
from scipy import stats

from capkit.data.catalogue import _name_of, load
from capkit.data.dataset import Dataset
from capkit.data.simulated import FEW_HARDER, HARDER
from capkit.evaluation.arrays import as_floats
from capkit.runs.checks import checked
from capkit.utils.messages import unknown_name
from capkit.utils.storage import lessons_folder
from capkit.zoo.recipes import PRESETS


def begin(data: str, preset: str, seed: int, *, harder: bool = False, **switches: Any) -> Dataset:
    """Check and echo a lesson's parameters, and load its data.

    Parameters
    ----------
    data : str
        The lesson's DATA: a name, folder or table for `capkit.load`. It needs a test split.
    preset : str
        The lesson's PRESET, such as "smoke" or "laptop".
    seed : int
        The lesson's SEED.
    harder : bool, default False
        Where the data are simulated, use eyes with subtle lesions, on which a grader errs about
        as much as on real ones: 600 to train on and 1,000 to test on, or 200 and 100 at the
        preset "smoke". They are the same for every seed. Other data are not affected.
    **switches : bool
        Its other parameters, each True or False.

    Returns
    -------
    Dataset
        The lesson's data.

    Examples
    --------
    >>> from capkit.course import begin
    >>> data = begin("simulated", "smoke", 0, FROZEN=True)  # doctest: +ELLIPSIS
    DATA='simulated', PRESET='smoke', SEED=0, FROZEN=True
    ...
    """
    if preset not in PRESETS:
        raise unknown_name("PRESET", preset, PRESETS)
    try:
        checked("seed", seed, int)
    except ValueError as error:
        raise ValueError(f"SEED: {error}") from None
    for name, value in (switches | {"harder": harder}).items():
        checked(name, value, bool)
    try:
        simulated = _name_of(checked("DATA", data, str)) == "simulated"
        keywords = FEW_HARDER if preset == "smoke" else HARDER
        loaded = load(data, **keywords) if harder and simulated else load(data)
    except (ValueError, FileNotFoundError) as error:
        raise ValueError(f"DATA: {error}") from None
    if "test" not in set(loaded.table["split"]):
        raise ValueError(f"DATA: {data} has no test split. Lesson 10 takes such data, as OWN.")
    disable_progress_bars()  # they are widgets, which a saved notebook reopens as an error
    echoed = {"DATA": data, "PRESET": preset, "SEED": seed} | switches
    print(", ".join(f"{name}={value!r}" for name, value in echoed.items()))
    if data == "auto" and loaded.name == "simulated":
        print("IDRiD is not in $CAPKIT_DATA/idrid, so this lesson uses simulated eyes.")
    print(loaded)
    if harder and simulated:
        print(f"These are the harder eyes, painted with subtlety={keywords['subtlety']}.")
    return loaded


def difference(new: ArrayLike, old: ArrayLike) -> str:
    """Put into words how much a score changed, and whether that is more than noise.

    Parameters
    ----------
    new, old : array-like of shape (seeds,), or float
        Each seed's score, in the same order. A plain number is compared with every seed.

    Returns
    -------
    str
        Markdown for `say`: the mean of ``new − old``, its 95% Student's t interval, and a verdict.
        That gives the sign alone, since more is not always better.
        One seed, or seeds that all differ by the same amount, give no interval and no verdict.

    Examples
    --------
    >>> from capkit.course import difference
    >>> difference([0.80, 0.83, 0.90], [0.70, 0.75, 0.79])
    '+0.097 (95% interval +0.059 to +0.135 over 3 seeds), which is **clearly above zero**'
    >>> difference([0.8], [0.7])
    '+0.100 (one seed gives no interval)'
    """
    new, old = as_floats(new), as_floats(old)
    unpaired = new.ndim == old.ndim == 1 and len(new) != len(old)
    if unpaired or new.ndim > 1 or old.ndim > 1:
        raise ValueError(
            f"new and old need one score for each seed, not shapes {new.shape} and {old.shape}."
        )
    if new.size == 0 or old.size == 0:
        raise ValueError("new and old need the scores of at least one seed.")
    if not (np.isfinite(new).all() and np.isfinite(old).all()):
        return "an amount that is undefined on these data"

    gaps = np.atleast_1d(new - old)
    mean, seeds = gaps.mean(), len(gaps)
    if seeds == 1:
        return f"{mean:+z.3f} (one seed gives no interval)"
    rounding = 1e-6 * max(np.abs(new).max(), np.abs(old).max())  # scores may have been float32
    if np.ptp(gaps) <= rounding:
        return f"{mean:+z.3f} (the same for all {seeds} seeds, which gives no interval)"

    low, high = stats.t.interval(0.95, seeds - 1, loc=mean, scale=stats.sem(gaps))
    if low > 0:
        verdict = "clearly above zero"
    elif high < 0:
        verdict = "clearly below zero"
    else:
        verdict = "within noise"
    interval = f"95% interval {low:+z.3f} to {high:+z.3f} over {seeds} seeds"
    return f"{mean:+z.3f} ({interval}), which is **{verdict}**"


def recorded(name: str) -> pd.DataFrame:
    """Read one of the score tables that come with the lessons.

    Parameters
    ----------
    name : str
        Such as "trained-claims". An unknown name gets the list of tables.

    Returns
    -------
    DataFrame
        The table as it was recorded.

    Examples
    --------
    >>> from capkit.course import recorded
    >>> "verdict" in recorded("trained-claims")
    True
    """
    tables = {path.stem: path for path in sorted(lessons_folder().glob("results/*.csv"))}
    if name not in tables:
        raise unknown_name("recorded table", name, tables)
    return pd.read_csv(tables[name])


def say(text: str) -> None:
    """Show Markdown, so that a reading can quote the numbers just computed.

    Parameters
    ----------
    text : str
        Markdown, usually an f-string. Its indentation is removed.

    Examples
    --------
    >>> from capkit.course import say
    >>> say(f"QWK is **{0.8123:.2f}**.")  # a notebook shows the text itself
    <IPython.core.display.Markdown object>
    """
    display(Markdown("\n".join(line.strip() for line in cleandoc(text).splitlines())))
