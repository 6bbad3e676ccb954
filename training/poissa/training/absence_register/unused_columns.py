"""Columns that play no part in the count. One that might have to stops it."""

import re

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.history.timeline import Ints
from poissa.text import fold, words
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.settings import Rules

_SPELL_ROLES = (
    "register_id",
    "start",
    "end",
    "type",
    "share",
    "hours",
    "days",
    "half_day",
    "diagnosis",
)
_STATUS = r"\b(status|state|tila|approval|approved|cancell?ed|deleted|rejected|void)\b"
_AMOUNT = r"half|\bpart|percent|pct|share|\bfte\b|ratio|hours|\bhrs\b|tunn(it|ei)|prosent|osuus"
_CHANGES_A_SPELL = re.compile(
    rf"{_STATUS}(?! (by|on|at|date))|{_AMOUNT}|days|päiv(ät|iä)|duration|kesto|amount|\b(start|end)"
)
_CHANGES_A_CONTRACT = re.compile(rf"{_STATUS}|{_AMOUNT}|\bend|termina|\ble(ft|av)|exit|päätty")
_ONLY_DESCRIBES = re.compile(
    r"\b(id|no|nr|number|code|e ?mail|department|dept|unit|team|division|site|location|company"
    r"|manager|supervisor|approver|title|job|cost cent\w+|comments?|notes?|description|diagnosis"
    r"|icd\w*|age|sex|gender|year|month|created|modified|updated|submitted|requested|by|on|at"
    r"|osasto|yksikkö|esimies|esihenkilö|kustannuspaikka|diagnoosi|lisätie\w+)\b|name$|nimi$"
)
_NEVER_HAPPENED = re.compile(
    r"cancell?ed|rejected|denied|declined|withdrawn|deleted|pending|peru(ute)?ttu|hylätty"
)
_ENOUGH_PAIRS = 20


def unused_columns(table: Fields, rules: Rules) -> list[str]:
    """The spell columns that have no role, and that the user has said nothing of."""
    used = {table.find(role) for role in _SPELL_ROLES}
    settled = set(map(words, (*rules.ignored_columns, *(name for name, _ in rules.keep))))
    return [name for name in table.frame.columns if name not in used and words(name) not in settled]


def check_spell_columns(table: Fields, person: Ints, lengths: list[Ints], rules: Rules) -> None:
    """`lengths` holds each spell's days, counted in every way that a register might count them."""
    for name in unused_columns(table, rules):
        if _could_change_the_count(name, table.frame[name], person, lengths):
            raise InputError(
                f"{table.label}: column {name} could change the count. If only some of its values "
                f'are absences, give --keep "{name}=VALUE" for each. If it measures them, name it '
                "with --days-column, --hours-column, --share-column or --half-day-column; if it is "
                f'the person, with --register-id-column. Otherwise give --ignore-column "{name}"'
            )


def check_contract_columns(table: Fields, used: set[str | None], rules: Rules) -> None:
    ignored = set(map(words, rules.ignored_columns))
    for name, column in table.frame.items():
        unread = name not in used and words(name) not in ignored and column.notna().any()
        if unread and (_CHANGES_A_CONTRACT.search(words(name)) or "%" in str(name)):
            raise InputError(
                f"{table.label}: column {name} could change the count; name it with "
                f'--work-share-column or --employment-end-column, or give --ignore-column "{name}"'
            )


def _could_change_the_count(
    name: str, column: pd.Series, person: Ints, lengths: list[Ints]
) -> bool:
    cells, distinct = column.factorize()
    if not len(distinct):
        return False
    values = [fold(value) for value in distinct[:100]]
    if any(map(_NEVER_HAPPENED.fullmatch, values)):
        return True
    if set(values) <= {"approved", "hyväksytty"}:
        return bool((cells < 0).any())
    numbers = pd.to_numeric(pd.Series(distinct), errors="coerce").to_numpy(float)[cells]
    if any(((numbers == days) | (cells < 0)).all() for days in lengths):
        return False  # it only repeats what the dates say
    if _CHANGES_A_SPELL.search(words(name)) or "%" in name:
        return True
    if _ONLY_DESCRIBES.search(words(name)) or (len(distinct) == 1 and cells.min() == 0):
        return False
    # What never changes within a person describes the person, and not the spell.
    people = len(np.unique(person))
    pairs = len(np.unique(person << 32 | (cells + 1)))
    return pairs > people or len(person) - people < _ENOUGH_PAIRS
