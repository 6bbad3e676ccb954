"""Recognising columns that identify people rather than describe them."""

import re

import numpy as np
import pandas as pd

from poissa.model.arrays import Array
from poissa.model.privacy import MIN_PEOPLE
from poissa.model.questionnaire import level_key
from poissa.text import heading, words
from poissa.training.data.levels import YES_AND_NO

_SAMPLE_ROWS = 20_000
_PERSON = (
    "person|employee|worker|staff|personnel|respondent|participant|subject|patient|emp|user"
    "|member|client"
)
_PERSON_ID = re.compile(
    rf"(p|record )?id|({_PERSON}) ?(id|no|nr|num|number|code)|hetu|ssn"
    r"|(henkilö|henkilo|vastaaja|työntekijä)n? ?(id|tunnus|tunniste|numero|nro)"
)
_IDENTIFYING = re.compile(
    r"\b(id|uuid|guid|ssn|hetu|e ?mail|(tele)?phone( ?(no|number))?|mobile|address|dob|iban"
    r"|birth ?date|date of birth|surname"
    rf"|(first|last|full|given|family|manager|supervisor|doctor|{_PERSON}) ?name"
    r"|(etu|suku)nimi|sähköposti|puhelin\w*|\w*osoite|syntymäaika)$|^(name|nimi|index|unnamed\b.*)$"
)
_PERSONS_OWN = re.compile(
    rf"uuid|guid|(study|case) id|e ?mail( address)?|((full|{_PERSON}) )?name|nimi|sähköposti"
)
# What survey tools record about the answering, rather than the person.
_METADATA = re.compile(
    r"(\w+ )?(lat|lon|lng|latitude|longitude)|duration in seconds|(last|start) ?(page|language)"
    r"|user language|distribution channel|progress|finished|seed|redcap .*|interview ?time"
    r"|.* (first click|last click|page submit|click count)|.*recaptcha.*|(time taken|user agent).*"
)
_SURVEY_WEIGHT = re.compile(
    r"(survey|sampl\w+|design|post ?strat\w*|final|analysis|p) ?(weights?|wt|wgt)"
    r"|wt(fa|int|mec).*|painokerroin"
)
_ANY_WEIGHT = re.compile(r"weights?|wt|wgt|paino")
_ORGANISATION = re.compile(
    r"\b(departments?|dept|units?|teams?|division|site|office|location|city|region|country|job|title"
    r"|role|occupation|industry|sector|osasto|yksikkö|services?|resources|sales|support|operations"
    r"|management|development|engineering|finance|marketing|production|care|affairs|relations)\b"
)
_MEASURE = re.compile(
    r"salary|income|wage|earning|cost|palkka|tulo|steps"
    r"|\b(pay|age|ikä|weight|height|score|days|hours|minutes|years)\b"
)
_SEX = re.compile("sex|gender|sukupuoli")

_WORD = r"[A-ZÅÄÖÉ][a-zåäöéü]+(-[A-ZÅÄÖÉ][a-zåäöéü]+)?"
_FULL_NAME = re.compile(rf"{_WORD},? {_WORD}( {_WORD})?")
_CONTACT = re.compile(r"\S+@\S+\.\w+|\d{6}[-+A-Y]\d{3}\w")  # e-mail, Finnish identity code
_CODE = re.compile(r"(?=.*[^\W\d_])(?=(.*\d){2})[^\s<>+]+")
_DATE = re.compile(r"(\d{4}-[01]\d(-\d\d)?|\d\d?[./]\d\d?[./]\d{4})([ T]\d\d?[:.].*)?")


def names_person_id(name: str) -> bool:
    return _PERSON_ID.fullmatch(words(heading(name))) is not None


def may_number_rows(name: str) -> bool:
    """Whether a heading is a bare id, which export tools also give to their row counters."""
    return words(heading(name)) in ("id", "record id")


def identifying_reason(
    name: str, column: pd.Series, people: int, *, id_known: bool = True
) -> str | None:
    """Why a column should not become a predictor unless the analyst asks for it."""
    if column.dtype.kind in "Mm":
        return "it holds dates or times"
    if _METADATA.fullmatch(words(name)):
        return "it is a survey tool's own record"
    if _is_survey_weight(name, column):
        return "it looks like a survey weight"
    if names_person_id(name) or _IDENTIFYING.search(words(heading(name))):
        answers = set(map(level_key, _some_answers(column)))
        if not any(answers <= set(pair) for pair in (*YES_AND_NO, ("0", "1"))):
            return "its name suggests an id, a name or contact details"
    if column.dtype.kind in "iuf":
        if people >= 20 and _numbers_everyone(name, column, people):
            return "it looks like an id: a different whole number for each person"
        return None
    texts = _some_answers(column)
    if _mostly(_DATE, texts):
        return "it holds dates or times"
    many = len(texts) >= MIN_PEOPLE
    if _mostly(_CONTACT, texts) or (many and _are_peoples_names(name, texts)):
        return "it looks like names or contact details"
    if many and not id_known and _mostly(_CODE, texts):
        return "it looks like ids, and no id column tells how many people share each"
    return None


def _is_survey_weight(name: str, column: pd.Series) -> bool:
    """A bare "weight" is the survey's if it is near 1, and otherwise the person's."""
    if column.dtype.kind not in "iuf":
        return False
    bare = _ANY_WEIGHT.fullmatch(words(name)) and abs(column.astype(float).mean() - 1) < 0.25
    return bool(bare or _SURVEY_WEIGHT.fullmatch(words(name)))


def _are_peoples_names(name: str, texts: list[str]) -> bool:
    """Human Resources has the shape of a name, so the heading and the words count too."""
    of_people = re.search("manager|supervisor|lead|head", words(name))
    in_heading = _ORGANISATION.search(words(name)) and not of_people
    in_answers = sum(bool(_ORGANISATION.search(text.lower())) for text in texts) > len(texts) / 5
    return _mostly(_FULL_NAME, texts) and not (in_heading or in_answers)


def _some_answers(column: pd.Series) -> list[str]:
    sample = column.array[:: len(column) // 2000 + 1].dropna()
    texts = dict.fromkeys(map(str, np.asarray(sample, dtype=object)))
    return list(dict.fromkeys(map(str.strip, texts)))[:200]


def _mostly(shape: re.Pattern[str], texts: list[str]) -> bool:
    return sum(len(text) < 80 and bool(shape.fullmatch(text)) for text in texts) > 0.8 * len(texts)


def _numbers_everyone(name: str, column: pd.Series, people: int) -> bool:
    if column.iloc[:1000].nunique() < min(people, column.iloc[:1000].count()) / 100:
        return False
    values = column.dropna().to_numpy(dtype=float)
    distinct = len(pd.unique(values))
    one_each = 0.95 * people <= distinct <= people or distinct >= 0.95 * len(values)
    return one_each and len(values) >= people / 2 and _is_serial(name, values)


def _is_serial(name: str, values: Array) -> bool:
    """Serial numbers run on or spread evenly, whereas amounts crowd around a typical one."""
    if _MEASURE.search(words(name)) or not np.isfinite(values).all() or (values % 1).any():
        return False
    distinct = np.unique(values)
    if len(distinct) < 20:
        return False
    if np.median(np.diff(distinct)) <= 2:
        return True
    # The Kolmogorov distance from a uniform distribution.
    uneven = np.abs((distinct - distinct[0]) / np.ptp(distinct) - np.linspace(0, 1, len(distinct)))
    even = uneven.max() < max(0.1, 1.2 / np.sqrt(len(distinct)))
    return bool(even and (1e5 <= distinct[0] < 1e12 or (np.diff(values) >= 0).all()))


def find_person_id(frame: pd.DataFrame, names: list[str]) -> str | None:
    """The column among `names` that tells people apart, by its name or else by how it repeats.

    Without it, one person's ten rows would pass for ten people.
    """
    at_of = {str(name): index for index, name in enumerate(frame.columns)}
    named = {
        name: count
        for name in filter(names_person_id, names)
        if (count := _numbered(frame.iloc[:, at_of[name]]).max() + 1) > 2
    }
    # Beside employee_id, a plain id numbers the rows.
    best = min(named, key=lambda name: (named[name], may_number_rows(name)), default=None)
    if best and not (may_number_rows(best) and named[best] == len(frame)):
        return best
    for name in names:
        if _PERSONS_OWN.fullmatch(words(name)):
            rows_each = np.bincount(_numbered(frame.iloc[:, at_of[name]]) + 1)[1:]
            if len(rows_each) > 2 and np.median(rows_each) > 1:
                return name
    return _repeating_id(frame, names) or best


def _repeating_id(frame: pd.DataFrame, names: list[str]) -> str | None:
    """A column whose values come back with the same sex, or with the same other answers."""
    at_of = {str(name): index for index, name in enumerate(frame.columns)}
    if len(frame) > _SAMPLE_ROWS:
        chosen = np.random.default_rng(0).choice(len(frame), _SAMPLE_ROWS, replace=False)
        frame = frame.iloc[np.sort(chosen)]
    cells = np.column_stack([_numbered(column) for _, column in frame.items()])
    shares = (np.bincount(codes[codes >= 0]) / max((codes >= 0).sum(), 1) for codes in cells.T)
    chance = np.array([share @ share for share in shares])
    is_sex = np.array([bool(_SEX.fullmatch(words(str(name)))) for name in frame.columns])
    for name in sorted(names, key=lambda name: -cells[:, at_of[name]].max()):
        index = at_of[name]
        column, rows_each = frame.iloc[:, index], np.bincount(cells[:, index] + 1)[1:]
        if len(rows_each) < MIN_PEOPLE or rows_each.sum() < 0.9 * len(frame):
            continue
        numeric = column.dtype.kind in "iuf"
        if numeric and not _is_serial(name, column.dropna().to_numpy(dtype=float)):
            continue
        testable, fixed = _fixed_by(index, cells, chance)
        if (testable & is_sex).any():
            found = (fixed & is_sex).any()
        else:
            found = fixed.sum() >= max(3, testable.sum() / 3) or (
                not numeric
                and 1 < np.median(rows_each) < MIN_PEOPLE
                and any(_mostly(shape, _some_answers(column)) for shape in (_CODE, _CONTACT))
            )
        if found:
            return name
    return None


def _numbered(column: pd.Series) -> Array:
    try:
        return np.asarray(column.factorize()[0])
    except (TypeError, NotImplementedError):  # lists or objects
        return np.full(len(column), -1)


def _fixed_by(key: int, cells: Array, chance: Array) -> tuple[Array, Array]:
    """The columns that vary enough to tell, and those that stay the same wherever the key does."""
    order = np.argsort(cells[:, key], kind="stable")
    ordered = cells[order, key]
    pairs = np.flatnonzero((ordered[1:] == ordered[:-1]) & (ordered[1:] >= 0))
    pairs = pairs[:: len(pairs) // 300 + 1]
    first, second = cells[order[pairs]], cells[order[pairs + 1]]
    answered = (first >= 0) & (second >= 0)
    compared = answered.sum(axis=0)
    testable = (chance < 0.85) & (chance**compared < 1e-6)
    testable[key] = False
    return testable, testable & (((first == second) & answered).sum(axis=0) >= 0.97 * compared)


def number_people(ids: pd.Series) -> Array:
    """0, 1, ... for each row's person. A row with no id is a person of its own."""
    people, distinct = ids.factorize()
    if len(distinct) and ids.dtype.kind not in "iuf":
        spelled = pd.Series(distinct).astype(str).str.strip().str.lower()
        people = np.where(people < 0, -1, spelled.mask(spelled == "").factorize()[0][people])
    unknown = people < 0
    people[unknown] = people.max(initial=-1) + 1 + np.arange(unknown.sum())
    return np.asarray(people)
