"""Which column plays which role. One is taken only where no other could be meant."""

import re
from collections.abc import Callable, Mapping, Sequence

from capkit.data.readers.pictures import SUFFIXES
from capkit.data.readers.text import file_name, plain, split_named
from capkit.data.scales import DR_GRADES, SPELLINGS, found_scale, is_ungraded
from capkit.utils.messages import unknown_name

Named = Mapping[str, str | bool | None]  # for each role: its header, None to look, False to skip
Cells = Callable[[int], list[str]]  # the text under a header, by its position

_PICTURE = "((fundus|retinal?|eye) )?(image|img|photo|photograph|picture|fundus)s?"
_OEDEMA = r"\b(dme|dmo|o?edema|maculopathy)\b"
# Headers that say something about a grade, and are not one.
_ABOUT = r"\b(date|quality|notes?|comments?|by|name|confidence|age|years?|duration|since)\b"
# For each role, patterns from the surest to the loosest. The surest that fits proposes a column.
USUAL = {
    "image": (
        f"({_PICTURE} ?)?(file ?(name|path)?|path)s?",
        f"{_PICTURE} ?(name|id|no|number)?|id ?code",
        "id|name",
    ),
    "grade": (
        rf"(?!.*({_OEDEMA}|{_ABOUT}))"
        r"(.*\b(grades?|grading|dr|retinopathy|icdr|diagnosis|severity)\b.*|dr(grade|level)"
        r"|(label|level|class|stage)s?( \w| \d+)?)",
        r"(\w+ )?(status|score|stage|label)|category|target|kl",
    ),
    "dme": (rf"(?!.*{_ABOUT}).*{_OEDEMA}.*|dme(grade|level)",),
    "patient": (
        "(patient|subject|participant|person|pt) ?(id|no|nr|number|code)?|pid|mrn",
        "(hospital|nhs|record|case|study) ?(id|no|nr|number)",
        "patient name",
    ),
    "split": ("(data ?|train test )?(split|set|subset|partition)",),
}
# Words that, with no others, make the header of a grade; and those that do in any company.
_GRADE = (
    "grades?|grading|dr|drgrade|drlevel|diabetic|retinopathy|icdr|etdrs|kl|diagnosis|severity"
    r"|levels?|class|stage|score|category|target|actual|true|final|gold|standard|consensus"
    r"|adjudicated|ground|of|y|\d+"
)
_LABEL = "labels?|truth|groundtruth|gt"
# These may head a grade or anything else, so they cast doubt only on a weak match.
_PERHAPS = "status|outcome|result|finding|reference|annotation|expert|grader|reader|doctor"
PREDICTED = r"\b(pred|preds|predicted|predictions?|model|ai|algorithm|auto|automated|automatic)\b"
_PATIENT = r"\b(patient|subject|participant|pat) ?(id|uid|key|hash|name|no|nr|number|code)\b"


class AmbiguousHeaderError(ValueError):
    """The header does not settle which column plays a role."""

    def __init__(self, message: str, header: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.header = header


def lacking(header: Sequence[str], named: Named, roles: Sequence[str]) -> list[str]:
    """The roles that would have no column under `header`."""
    return [role for role in roles if not _proposed(header, role, named)]


def find_columns(header: Sequence[str], cells: Cells, named: Named, place: str) -> dict[str, int]:
    """Where each role's column is. Two that could fill one role are an error, never a guess."""
    proposed = {role: _proposed(header, role, named) for role in named}
    taken = {at for found in proposed.values() for at in found}
    free = [at for at, name in enumerate(header) if name and at not in taken]
    positions = {}
    for role, found in proposed.items():
        if name := named[role]:
            if not found:
                error = unknown_name(f"{role} column", name, filter(None, header))
                raise ValueError(f"{place}: {error}")
        elif found and role in ("grade", "dme") and (parts := _one_hot(found, header, cells)):
            raise AmbiguousHeaderError(
                f"{place}: each of {parts} marks one grade. Put the grades in one column, as "
                f"pandas' idxmax(axis=1) of these does, and name it with {role}=.",
                header,
            )
        elif len(found) == 1 and role in _RIVALS:
            found = sorted(found + _RIVALS[role](found[0], free, header, cells))
        elif not found and role == "split" and name is None:
            found = [at for at in free if _states_splits(header[at], cells(at))]
        if len(found) > 1:
            both = " and ".join(repr(header[at]) for at in found)
            alike = len({plain(header[at]) for at in found}) == 1
            fix = "Rename all but one" if alike else f"Name one with {role}="
            message = f"{place}: {both} could each be the {role} column. {fix}."
            raise AmbiguousHeaderError(message, header)
        if found:
            positions[role] = found[0]
            if name is None and re.search(PREDICTED, plain(header[found[0]])):
                other = "name the column of true grades" if role == "grade" else "pass False"
                raise AmbiguousHeaderError(
                    f"{place}: {header[found[0]]!r} looks like a model's answers, among "
                    f"{[cell for cell in header if cell][:20]}. With {role}=, name it or {other}.",
                    header,
                )
    return positions


def _proposed(header: Sequence[str], role: str, named: Named) -> list[int]:
    name = named[role]
    if name is False:
        return []
    if name is not None:
        exact = [at for at, cell in enumerate(header) if cell == str(name)]
        return exact or [at for at, cell in enumerate(header) if plain(cell) == plain(str(name))]
    taken = {plain(str(other)) for other in named.values() if other}
    free = {at: _words(cell) for at, cell in enumerate(header) if plain(cell) not in taken}
    for pattern in USUAL[role]:
        if found := [at for at, words in free.items() if re.fullmatch(pattern, words)]:
            return found
    return []


def _words(header: str) -> str:
    """Brackets hold a unit or a range, as in "Grade (0-4)", unless they hold the disease."""
    if re.search(_OEDEMA, plain(header)):
        return plain(header)
    return plain(re.sub(r"[(\[].*?[)\]]", "", header))


def _one_hot(found: list[int], header: Sequence[str], cells: Cells) -> list[str]:
    """The headers of a column for each grade, if `found` are among them."""
    scale, first = found_scale(header), header[found[0]]
    named = [name for name in header if name in scale.grades]
    if len(found) > 1:  # an error either way: grade_0, grade_1, … or several graders' columns
        rows = list(zip(*map(cells, found), strict=True))
        marks = [sum(text.lower() in ("1", "1.0", "true") for text in row) for row in rows]
        is_one_hot = len(found) > 2 and 2 * marks.count(1) > len(rows)
        return [header[at] for at in found] if is_one_hot else []
    if first in named and min(len(named), len(scale.names)) > 2:
        return named
    is_healthy = re.fullmatch(SPELLINGS[DR_GRADES][0], plain(first))  # so 1 is the milder
    return (named if first in named else [first]) if is_healthy else []


def _other_grades(chosen: int, free: list[int], header: Sequence[str], cells: Cells) -> list[int]:
    """Columns that are headed like a grade, hold grades, and disagree with the chosen one.

    "HbA1c level" is never a rival. "Outcome" is one to "referable DR", but not to "DR grade".
    """
    if all(re.fullmatch(f"{_GRADE}|{_LABEL}", word) for word in _words(header[chosen]).split()):
        headed = rf"\b({_LABEL})\b|^(\b({_GRADE})\b ?)+$"
    else:
        headed = rf"\b({_LABEL}|class|target)\b|^(\b({_GRADE}|{_PERHAPS})\b ?)+$"
    rivals = []
    for at in free:
        words = _words(header[at])
        about = words.isdecimal() or re.search(f"{_OEDEMA}|{_ABOUT}|gradab", words)
        if re.search(headed, words) and not about:
            theirs = _as_grades(cells(at))
            if len(set(theirs) - {None}) > 1 and theirs != _as_grades(cells(chosen)):
                rivals.append(at)
    return rivals


def _as_grades(texts: list[str]) -> list[int | None]:
    """Empty unless most of `texts` are on one scale."""
    blanks = set(filter(is_ungraded, set(texts)))
    written = [text for text in texts if text not in blanks]
    grades = list(map(found_scale(written).grades.get, texts))
    return grades if len(grades) - grades.count(None) >= 0.75 * len(written) else []


def _other_images(chosen: int, free: list[int], header: Sequence[str], cells: Cells) -> list[int]:
    """Columns that are headed like the image, and name another picture file."""

    def differ(ours: str, theirs: str) -> bool:
        ours, theirs = file_name(ours), file_name(theirs)
        return theirs.endswith(SUFFIXES) and ours not in (theirs, theirs.rpartition(".")[0])

    headed = [at for at in free if re.fullmatch("|".join(USUAL["image"]), _words(header[at]))]
    return [at for at in headed if any(map(differ, cells(chosen), cells(at)))]


def _other_patients(chosen: int, free: list[int], header: Sequence[str], cells: Cells) -> list[int]:
    """A case or study may be one visit: columns that name a patient in several of them."""
    if re.fullmatch(USUAL["patient"][0], _words(header[chosen])):
        return []
    rivals = []
    for at in free:
        if re.search(_PATIENT, _words(header[at])):
            pairs = {pair for pair in zip(cells(at), cells(chosen), strict=True) if all(pair)}
            if len(pairs) > len(dict(pairs)):
                rivals.append(at)
    return rivals


_RIVALS = {"grade": _other_grades, "image": _other_images, "patient": _other_patients}


def _states_splits(header: str, texts: list[str]) -> bool:
    """Under any header, "train" beside "test" or "val" can mean only one thing."""
    written = set(texts) - {header}
    if len(written) > 20:
        return False
    splits = set(map(split_named, written)) - {None}
    flag = re.fullmatch("is (train|test)(ing)?", plain(header))
    return ("train" in splits and len(splits) > 1) or bool(flag and len(written) > 1)


def split_in_cell(header: str, text: str) -> str:
    """The split that a 1 or a True under "is_test" stands for. Any other cell is its own."""
    flag = re.fullmatch("is (train|test)(ing)?", plain(header))
    truth = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
    if not flag or text.lower() not in truth:
        return text
    return "test" if truth[text.lower()] == (flag[1] == "test") else "train"
