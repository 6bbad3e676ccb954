"""Spells of absence, from a table or from mappings, as the messages that carry them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

import pandas as pd

from poissa.errors import InputError, require_frame
from poissa.text import words
from poissa.v1 import absence_pb2 as pb

# With "spells", these keys of a record are its history, and no answers.
HISTORY_KEYS = ("as_of", "employment_start", "employment_end", "spells")
_SPELL_FIELDS = ("start", "end", "type", "diagnosis", "share")
# Columns by which `prepare` would count otherwise than the server can.
_CHANGES_A_SPELL = re.compile(
    r"\b(hours|half day|share|status|type|reason|end|icd\w*|diagnosis|tunnit|laji|syy)\b"
)


def make_history(record: Mapping[str, Any]) -> pb.History:
    """From a mapping with HISTORY_KEYS, whose spells are a table or mappings. as_of is today's."""
    history = pb.History(
        as_of=_date(record.get("as_of")) or date.today().isoformat(),
        employment_start=_date(record.get("employment_start")),
        employment_end=_date(record.get("employment_end")),
    )
    spells = record["spells"]
    if isinstance(spells, pd.DataFrame):
        spells = _spell_columns(spells).to_dict("records")
    elif not isinstance(spells, list | tuple):
        raise InputError("spells: give a table, or a list of mappings with a start and an end")
    for spell in spells:
        if not isinstance(spell, Mapping) or not set(spell) <= set(_SPELL_FIELDS):
            raise InputError(f"spells: each is a mapping with some of {', '.join(_SPELL_FIELDS)}")
        share = spell.get("share")
        try:
            history.spells.add(
                start=_date(spell.get("start")),
                end=_date(spell.get("end")),
                type=_text(spell.get("type")),
                diagnosis=_text(spell.get("diagnosis")),
                share=None if share is None or pd.isna(share) else float(share),
            )
        except (TypeError, ValueError):
            raise InputError("spells: a share is not a number, or a text not Unicode") from None
    return history


def table_histories(
    frame: pd.DataFrame, spells: pd.DataFrame, id_position: int | None
) -> list[pb.History]:
    """One for each row of `frame`, with the spells that have its id."""
    require_frame(spells, "spells")
    if id_position is None:
        raise InputError("to be joined to spells, the table needs the model's id column")
    name = words(frame.columns[id_position])
    if name not in (theirs := {words(column): column for column in spells.columns}):
        raise InputError(f"spells: no column {frame.columns[id_position]}, as the table has")
    dates = _named(frame, HISTORY_KEYS[:3])
    if "employment_start" not in dates:
        raise InputError("with spells, the table needs a column employment_start")
    by_person: dict[str, list[Any]] = defaultdict(list)
    for person, spell in zip(
        spells[theirs[name]], _spell_columns(spells).to_dict("records"), strict=True
    ):
        by_person[_text(person)].append(spell)
    people = list(map(_text, frame.iloc[:, id_position]))
    _require_same_spelling(people, by_person)
    rows: list[Any] = dates.to_dict("records")
    return [
        make_history(row | {"spells": by_person.get(person, [])})
        for person, row in zip(people, rows, strict=True)
    ]


def _require_same_spelling(people: list[str], absentees: Iterable[str]) -> None:
    """Left unmatched, a person would seem never to have been absent."""
    if "" in people:
        raise InputError(f"row {people.index('') + 1}: with spells, every row needs an id")
    loose = {person.lower().lstrip("0") for person in people}
    if any(other.lower().lstrip("0") in loose for other in set(absentees) - set(people)):
        raise InputError("spells: an id differs from the table's only by leading zeros or case")


def _spell_columns(spells: pd.DataFrame) -> pd.DataFrame:
    known = _named(spells, _SPELL_FIELDS)
    if not {"start", "end"} <= set(known.columns):
        raise InputError("spells: the columns start and end are needed")
    for name in spells.columns:
        if words(name) not in _SPELL_FIELDS and _CHANGES_A_SPELL.search(words(name)):
            raise InputError(
                f"spells: column {name} could change the count, and is not sent; drop it, or "
                f"express it as one of {', '.join(_SPELL_FIELDS)}"
            )
    return known


def _named(frame: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    found = {words(column): column for column in frame.columns}
    return pd.DataFrame({name: frame[found[words(name)]] for name in names if words(name) in found})


def _text(value: Any) -> str:
    if value is None or pd.isna(value) is True:
        return ""
    return str(value).strip().removesuffix(".0")


def _date(value: Any) -> str:
    """ISO text without a time of day. The server refuses anything else, for that record alone."""
    return re.sub(r"[T ]00:00:00[.0]*$", "", _text(value))
