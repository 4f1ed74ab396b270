"""Which column plays which role. One is taken only where no other could be meant."""

import re
from collections.abc import Mapping, Sequence

import pandas as pd

from capkit.data.readers.pictures import SUFFIXES
from capkit.data.readers.text import column_texts, file_name, plain, split_named
from capkit.data.scales import DR_GRADES, MOST_GRADES, SPELLINGS, is_ungraded, scale_of
from capkit.utils.messages import unknown_name

Named = Mapping[str, str | bool | None]  # for each role: its header, None to look, False to skip

_PICTURE = "((fundus|retinal?|eye) )?(image|img|photo|photograph|picture|fundus)s?"
_OEDEMA = r"\b(dme|dmo|o?edema|maculopathy)\b"
_ID = "id|uid|key|hash|no|nr|num|number|code|identifier|ref|reference|mrn"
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
        f"(patient|subject|participant|person|pt|pid|mrn)( ?({_ID}|study id|anon\\w*))*",
        "(hospital|nhs|(medical )?record|case|study) ?(id|no|nr|number)",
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
_PERSON = r"patient\w*|subject|participant|person|pat|pt|case|chart|record|mrn"
_SOMEONE = rf"(.* )?({_PERSON})((.* )? ?({_ID}|name)( .*)?)?|(anon\w* |pseudo )?(id|name)"
PREDICTED = r"\b(pred|preds|predicted|predictions?|model|ai|algorithm|auto|automated|automatic)\b"
FLAG = "is (train|test)(ing)?"


def lacking(header: Sequence[str], named: Named, roles: Sequence[str]) -> list[str]:
    """The roles that would have no column under `header`."""
    return [role for role in roles if not _proposed(header, role, named)]


def find_columns(frame: pd.DataFrame, named: Named, place: str) -> dict[str, int]:
    """Where each role's column is. Two that could fill one role are an error, never a guess."""
    header = list(frame.columns)
    proposed = {role: _proposed(header, role, named) for role in named}
    taken = {at for found in proposed.values() for at in found}
    free = [at for at, name in enumerate(header) if name and at not in taken]
    positions = {}
    for role, found in proposed.items():
        if named[role] and not found:
            error = unknown_name(f"{role} column", named[role], filter(None, header))
            raise ValueError(f"{place}: {error}")
        if named[role] is None:
            if found and role in ("grade", "dme") and (parts := _one_hot(frame, found)):
                raise ValueError(
                    f"{place}: each of {parts} marks one grade. Put the grades in one column, as "
                    f"pandas' idxmax(axis=1) of these does, and name it with {role}=."
                )
            others = [at for at in free if _could_be(role, frame, at, found)]
            if others and role == "patient" and not found:
                raise ValueError(
                    f"{place}: {header[others[0]]!r} may name the patients. Pass "
                    f"patient={header[others[0]]!r} if it does, and patient=False if not."
                )
            found = sorted(found + others)
        if len(found) > 1:
            both = " and ".join(repr(header[at]) for at in found)
            alike = len({plain(header[at]) for at in found}) == 1
            fix = "Rename all but one" if alike else f"Name one with {role}="
            raise ValueError(f"{place}: {both} could each be the {role} column. {fix}.")
        if found and named[role] is None and re.search(PREDICTED, plain(header[found[0]])):
            other = "name the column of true grades" if role == "grade" else "pass False"
            raise ValueError(
                f"{place}: {header[found[0]]!r} looks like a model's answers, among "
                f"{[cell for cell in header if cell][:20]}. With {role}=, name it or {other}."
            )
        if found:
            positions[role] = found[0]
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
    is_disease = re.search(_OEDEMA, plain(header))
    return plain(header if is_disease else re.sub(r"[(\[].*?[)\]]", "", header))


def _could_be(role: str, frame: pd.DataFrame, at: int, found: list[int]) -> bool:
    """Whether a column could play `role` too, with another result than the one that was `found`."""
    if len(found) > 1 or (role in ("grade", "image") and not found):
        return False
    words, column = _words(frame.columns[at]), frame.iloc[:, at]
    chosen_words = _words(frame.columns[found[0]]) if found else ""
    chosen = frame.iloc[:, found[0]] if found else pd.Series(range(len(frame)))

    if role == "grade" and _is_headed_like_a_grade(words, chosen_words):
        theirs = _as_grades(column)
        return len(set(theirs) - {None}) > 1 and theirs != _as_grades(chosen)
    if role == "image" and re.fullmatch("|".join(USUAL["image"]), words):
        names = (map(file_name, column_texts(one)) for one in (chosen, column))
        pairs = zip(*names, strict=True)
        return any(b.endswith(SUFFIXES) and a not in (b, b.rpartition(".")[0]) for a, b in pairs)
    if role == "patient" and re.fullmatch(_SOMEONE, words):
        # A case or a study may be one visit, and this column may name a person in several.
        joined = {p for p in zip(column_texts(column), column_texts(chosen), strict=True) if all(p)}
        return len(joined) > len(dict(joined)) and not re.fullmatch(USUAL[role][0], chosen_words)
    if role == "split" and not found:  # under any header, "train" beside "test" means one thing
        if re.fullmatch(FLAG, words):
            return column.nunique() > 1
        written = set() if pd.api.types.is_numeric_dtype(column) else set(column_texts(column))
        splits = set(map(split_named, written)) - {None} if len(written) <= 20 else set()
        return "train" in splits and len(splits) > 1
    return False


def _is_headed_like_a_grade(words: str, chosen: str) -> bool:
    """An "HbA1c level" is never a rival. "Outcome" is one to "referable DR", but not to "grade"."""
    if all(re.fullmatch(f"{_GRADE}|{_LABEL}", word) for word in chosen.split()):
        headed = rf"\b({_LABEL})\b|^(\b({_GRADE})\b ?)+$"
    else:
        headed = rf"\b({_LABEL}|class|target)\b|^(\b({_GRADE}|{_PERHAPS})\b ?)+$"
    is_about = words.isdecimal() or re.search(f"{_OEDEMA}|{_ABOUT}|gradab", words)
    return bool(re.search(headed, words)) and not is_about


def _as_grades(column: pd.Series) -> list[int | None]:
    """Empty unless most of the column is on one scale."""
    if pd.api.types.is_float_dtype(column) and column.nunique() > MOST_GRADES:
        return []
    texts = column_texts(column)
    blanks = set(filter(is_ungraded, set(texts)))
    written = [text for text in texts if text not in blanks]
    grades = list(map(scale_of(written).places.get, texts))
    return grades if len(grades) - grades.count(None) >= 0.75 * len(written) else []


def _one_hot(frame: pd.DataFrame, found: list[int]) -> list[str]:
    """The headers of a column for each grade, if `found` are among them."""
    scale, first = scale_of(frame.columns), frame.columns[found[0]]
    named = [name for name in frame.columns if name in scale.places]
    if len(found) > 1:  # an error either way: grade_0, grade_1, … or several graders' columns
        marks = frame.iloc[:, found].astype(str).isin(["1", "1.0", "True", "TRUE"]).sum(axis=1)
        return list(frame.columns[found]) if len(found) > 2 and (marks == 1).mean() > 0.5 else []
    if first in named and min(len(named), len(scale.names)) > 2:
        return named
    is_healthy = re.fullmatch(SPELLINGS[DR_GRADES][0], plain(first))  # so 1 is the milder
    return (named if first in named else [first]) if is_healthy else []
