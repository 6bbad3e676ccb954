"""Recognising columns that identify people rather than describe them."""

import re

import numpy as np
import pandas as pd

from poissa.model.answers import recode_column
from poissa.model.arrays import Array
from poissa.model.questionnaire import Question, fold

_PERSON = "person|employee|worker|staff|personnel|respondent|participant|subject|patient|emp"
_PERSON_ID = re.compile(
    rf"id|({_PERSON}) ?(id|no|nr|num|number|code)|hetu|ssn|henkilö(tunnus|numero)"
)
_IDENTIFYING = re.compile(
    rf"\b(id|uuid|guid|ssn|hetu|e ?mail|phone|mobile|address|dob|birth ?date|date of birth|iban"
    rf"|surname|(first|last|full|user|given|family) ?name|({_PERSON}|manager) ?name"
    r"|(etu|suku)nimi|sähköposti|puhelin\w*|\w*osoite|syntymäaika)$|^(name|nimi|index|unnamed\b.*)$"
)


def _words(name: str) -> str:
    return fold(re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name))


def names_person_id(name: str) -> bool:
    return _PERSON_ID.fullmatch(_words(name)) is not None


def identifying_reason(name: str, column: pd.Series, people: int) -> str | None:
    """Why a column should not become a predictor unless the analyst asks for it."""
    if names_person_id(name) or _IDENTIFYING.search(_words(name)):
        return "its name suggests an id, a name or contact details"
    if column.dtype.kind in "Mm":
        return "it holds dates or times"
    if column.dtype.kind in "iuf" and _looks_like_serial_numbers(column, people):
        return "it looks like an id: a different whole number for each person"
    return None


def _looks_like_serial_numbers(column: pd.Series, people: int) -> bool:
    values = recode_column(Question("", "numeric"), column)[0]
    values = values[~np.isnan(values)]
    if people < 20 or len(values) < people / 2 or (values % 1).any():
        return False
    distinct = len(pd.unique(values))
    if distinct < 0.95 * min(people, len(values)):
        return False
    dense, ordered = np.ptp(values) < 3 * distinct, (np.diff(values) >= 0).all()
    return bool(dense or ordered or values.min() >= 100_000)


def number_people(ids: pd.Series) -> Array:
    """0, 1, ... for each row's person. A row with no id is a person of its own."""
    people, distinct = ids.factorize()
    if len(distinct) and ids.dtype.kind not in "iuf":
        spelled = pd.Series(distinct).astype(str).str.strip().str.lower()
        people = np.where(people < 0, -1, spelled.factorize()[0][people])
    unknown = people < 0
    people[unknown] = people.max(initial=-1) + 1 + np.arange(unknown.sum())
    return np.asarray(people)
