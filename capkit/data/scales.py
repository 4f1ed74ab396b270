"""Ordered scales, and how a written grade finds its place on one.

A scale is its grades' names, mildest first. Each grade has a *place*, from 0, which arrays and
tensors hold. It also has the user's *own number*, which every table, message and figure shows.
"""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from capkit.data.readers.text import folded, plain, whole_number

DR_GRADES = ("No DR", "Mild", "Moderate", "Severe", "Proliferative")
SEVEN_GRADES = ("No DR", "Mild", "Moderate", "Severe", "Very severe", "PDR", "Advanced PDR")
MESSIDOR_GRADES = ("No DR", "Few lesions", "More lesions", "Many, or new vessels")
DME_GRADES = ("No exudates", "Away from macula", "Near macula")
REFERABLE_DME = ("Not referable", "Referable")
MOST_GRADES = 50
UNGRADED = "|na|nan|null|(un|non|not)grad(e?able|ed)|unknown|missing"  # in letters alone
# A spreadsheet's errors. #N/A is not among them: it is how one says "no value".
BROKEN = re.compile(r"#[^\W\d][\w/]*[!?]|Err:\d+")

_NONE = "no|none|normal|healthy|absent|no( apparent)? ?(dr|dme|retinopathy)( signs)?"
_NPDR = "( ?(dr|npdr|non ?proliferative( dr)?))?"
_MILD, _MODERATE, _SEVERE = f"mild( or early)?{_NPDR}", f"moderate{_NPDR}", f"severe{_NPDR}"
_PDR = "pdr|proliferat(iv)?e( ?dr)?"
# The first scale that knows the most names is taken, so shorter scales come first.
SPELLINGS: dict[tuple[str, ...], tuple[str, ...]] = {
    ("None", "Mild", "Moderate", "Severe"): (
        "none|normal|healthy|absent",
        "mild",
        "moderate",
        "severe",
    ),
    ("No", "Yes"): (f"{_NONE}|n|false|negative", "yes|y|true|positive|present|dr|dme"),
    DR_GRADES: (_NONE, _MILD, _MODERATE, _SEVERE, _PDR),
    SEVEN_GRADES: (_NONE, _MILD, _MODERATE, _SEVERE, f"very {_SEVERE}", _PDR, f"advanced ({_PDR})"),
    DME_GRADES: ("no exudates", "away from macula", "near macula"),
    REFERABLE_DME: ("no[tn] ?referable", "referable"),
}
# For a finer scale and a coarser one, the coarser grade of each finer grade.
MERGES = {
    (SEVEN_GRADES, DR_GRADES): (0, 1, 2, 3, 3, 4, 4),
    (SEVEN_GRADES, MESSIDOR_GRADES): (0, 1, 2, 3, 3, 3, 3),
    (DR_GRADES, MESSIDOR_GRADES): (0, 1, 2, 3, 3),  # Che et al. 2022, §3
    (DME_GRADES, REFERABLE_DME): (0, 0, 1),
}


@dataclass(frozen=True)
class Scale:
    names: tuple[str, ...]
    places: dict[str, int]  # of each text that is on the scale


def own_numbers(names: Sequence[str]) -> list[int]:
    """What the user calls each grade: the number in its name, as in "F2", or else its place."""
    return _stated_numbers(names) or list(range(len(names)))


def _stated_numbers(names: Sequence[str]) -> list[int]:
    firsts = [_key(str(name).split(" or ")[0]) for name in names]  # of merged grades
    found = [re.fullmatch(r"\D*?((?:^-)?\d+)\D*", name) for name in firsts]
    numbers = [int(match[1]) for match in found if match]
    return numbers if len(set(numbers)) == len(names) else []


def to_numbers(places: ArrayLike, names: Sequence[str]) -> np.ndarray:
    return np.take(own_numbers(names), np.asarray(places, dtype=int))


def to_places(numbers: ArrayLike, names: Sequence[str]) -> np.ndarray:
    return pd.Index(own_numbers(names)).get_indexer(pd.Index(np.asarray(numbers, dtype=int)))


def titles(names: Sequence[str], gap: str = " ") -> list[str]:
    """For a figure: "2 Moderate", but a name that has its own number stands alone."""
    pairs = zip(map(str, own_numbers(names)), map(str, names), strict=True)
    return [name if number in name else f"{number}{gap}{name}" for number, name in pairs]


def place_of(grade: object, names: Sequence[str], lowest: int = 0) -> int:
    """The place, from `lowest` on, of a grade that the user gave by its number or its name."""
    numbers, wanted = own_numbers(names), _key(str(getattr(grade, "item", lambda: grade)()))
    for place in range(lowest, len(names)):
        if wanted in (str(numbers[place]), _key(str(names[place]))):
            return place
    raise ValueError(
        f"grade must be from {numbers[lowest]} to {numbers[-1]}, not {grade!r}. "
        f"The scale is {', '.join(titles(names))}."
    )


def is_ungraded(text: str, also: Sequence[object] = ()) -> bool:
    # "+" and "++" are grades on some scales, while "-" and "?" alone are blanks.
    letters = plain(text).replace(" ", "")
    blank = re.fullmatch(UNGRADED, letters) and "+" not in text and not BROKEN.fullmatch(text)
    return bool(blank) or _key(text) in {_key(str(value)) for value in also}


def scale_of(texts: Iterable[str], order: Sequence[object] | None = None) -> Scale:
    """The scale in `order`, or else the reading that places the most of `texts`."""
    counts = Counter(texts)
    if order is None:
        named = [_named(counts, names) for names in SPELLINGS]
        readings = [_numbers(counts), *named, _numbered_names(counts)]
        return max(readings, key=lambda scale: sum(counts[text] for text in scale.places))
    names = tuple(str(name).strip() for name in order)
    places = {_key(name): place for place, name in enumerate(names)}
    if not 2 <= len(places) == len(names) <= MOST_GRADES:
        raise ValueError(f"A scale needs 2 to {MOST_GRADES} different grades, not {list(order)}.")
    return Scale(names, {text: places[_key(text)] for text in counts if _key(text) in places})


def known_order(names: Sequence[object]) -> list[str]:
    """`names` from the mildest, if they are clinical or numbered, and otherwise none."""
    texts = list(map(str, names))
    places = scale_of(texts).places
    return sorted(texts, key=places.__getitem__) if places.keys() == set(texts) else []


def refuse_sorted(names: Sequence[object], keyword: str, *, typed: bool) -> None:
    """`sorted` and `pd.Categorical` put names in alphabetical order, which is seldom the scale's.

    Where capkit does not know the names, an order that the user has `typed` is believed.
    """
    texts, known = list(map(str, names)), known_order(names)
    are_words = len(texts) > 2 and any(len(text) > 1 and text[0].isalpha() for text in texts)
    if texts == sorted(texts) != known and (known or (are_words and not typed)):
        raise ValueError(
            f"The scale is in alphabetical order, {' < '.join(texts)}, as sorting leaves it. "
            f"Give it mildest first, in {keyword}={known or ''}."
        )


def usual_names(names: Sequence[str]) -> tuple[str, ...]:
    """A clinical scale as capkit spells it, so that "PDR" and "Proliferative" compare equal."""
    for usual in SPELLINGS:
        places = _named(Counter(map(str, names)), usual).places
        if [places.get(name) for name in names] == list(range(len(usual))):
            return usual
    return tuple(names)


def is_reordered(ours: Sequence[str], theirs: Sequence[str]) -> bool:
    """Whether a grade has another place in `theirs`, in any spelling."""
    places = {_key(str(name)): place for place, name in enumerate(ours)}
    moved = any(places.get(_key(str(name)), place) != place for place, name in enumerate(theirs))
    orders = [[*map(list(map(str, one)).index, known_order(one))] for one in (ours, theirs)]
    return moved or (all(orders) and orders[0] != orders[1])


def common_scale(ours: Sequence[str], theirs: Sequence[str]) -> Sequence[str] | None:
    """The coarser of two scales, if they are known to meet. Of two that are the same, ours."""
    usual = usual_names(ours), usual_names(theirs)
    if usual in MERGES or usual[::-1] in MERGES:
        return min(ours, theirs, key=len)
    stated = _stated_numbers(ours), _stated_numbers(theirs)
    if all(stated) and stated[0] != stated[1]:
        return None
    keys = [[_key(str(name)) for name in names] for names in usual]
    numbered = [all(key.isdecimal() for key in each) for each in keys]
    alike = keys[0] == keys[1] or numbered[0] != numbered[1]  # five words meet five numbers
    return ours if alike and len(ours) == len(theirs) and not is_reordered(ours, theirs) else None


def places_on(common: Sequence[str], names: Sequence[str]) -> list[int]:
    """For each grade in `names`, its place on their `common_scale`."""
    return list(MERGES.get((usual_names(names), usual_names(common)), range(len(names))))


def _numbers(counts: Counter[str]) -> Scale:
    values = {text: int(_key(text)) for text in counts if re.fullmatch("[0-9]{1,9}", _key(text))}
    return _consecutive(values, {}, counts)


def _named(counts: Counter[str], names: tuple[str, ...]) -> Scale:
    """Each grade keeps the user's commonest spelling of it."""
    grades: dict[str, int] = {}
    own: dict[int, str] = {}
    for text in counts:
        if re.search("[?+<>]", text):  # "mild?" and "mild+" are not "mild"
            continue
        for grade, spelling in enumerate(SPELLINGS[names]):
            if re.fullmatch(spelling, plain(text)):
                grades[text] = grade
                spellings = own.get(grade, text), text
                own[grade] = max(spellings, key=lambda one: (counts[one], -len(one)))
    return Scale(tuple(own.get(grade, name) for grade, name in enumerate(names)), grades)


def _numbered_names(counts: Counter[str]) -> Scale:
    """Names such as "F2", "grade 2" or "2 - Moderate": one prefix, and one name a number."""
    names: dict[int, str] = {}
    values, prefix = {}, None
    for text, _ in counts.most_common():
        parts = re.fullmatch(r"(\D*)([0-9]{1,9})(\D*)", text)
        if parts and re.search(r"[^\W\d]", text):
            if prefix is None:
                prefix = plain(parts[1])
            number = int(parts[2])
            if plain(parts[1]) == prefix and _key(names.setdefault(number, text)) == _key(text):
                values[text] = number
    return _consecutive(values, names, counts)


def _consecutive(values: dict[str, int], names: dict[int, str], counts: Counter[str]) -> Scale:
    """From the least number to the greatest, so that an absent grade keeps its place.

    A number far from the rest, such as 9 or 99, is usually a code for "ungradable", so only the
    longest stretch counts. A small sample of a 0 to 4 scale may have any gaps.
    """
    stretches: list[list[int]] = []
    for number in sorted(set(values.values())):
        if not stretches or (number > 4 and number - stretches[-1][-1] > 2):
            stretches.append([])
        stretches[-1].append(number)
    if not stretches:
        return Scale((), {})

    def rows_in(stretch: list[int]) -> int:
        return sum(counts[text] for text, number in values.items() if number in stretch)

    kept = max(stretches, key=lambda stretch: (len(stretch), rows_in(stretch)))
    span = range(kept[0], min(kept[-1] + 1, kept[0] + MOST_GRADES))
    grades = {text: number - span.start for text, number in values.items() if number in span}
    return Scale(tuple(names.get(number, str(number)) for number in span), grades)


def _key(text: str) -> str:
    """One spelling for "2", "02", "2.0" and "2,0", and for "No_DR" and "no dr"."""
    if (number := whole_number(text)) is not None:
        return str(number)
    gaps = r"(?<=\w)[\s_-]+(?=[^\W\d])|(?<=[^\W\d])[\s_]+"  # before or after a letter
    return re.sub(gaps, "", folded(text).strip()).replace(",", ".")
