"""What `prepare` knows, written into a column of its table.

A file's metadata, or a second file, is lost when a table is saved from Excel, filtered or mailed.
Plain ASCII in the cells survives all that, and a checksum shows when it has been damaged.
"""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any
from urllib.parse import parse_qsl, urlencode

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.history.rules import RegisterRules

NOTE_COLUMN = "poissa_rules"
_ORDER, _LABEL = "order:", "label:"
# A long table has the whole note in every so many rows, and its checksum in the others.
_NOTE_BYTES, _WIDEST_STEP = 4_000_000, 101
_MAX_CELL = 32_767  # characters, in Excel
_MAX_NOTES = 1000


@dataclass(frozen=True)
class TableNote:
    rules: RegisterRules
    id_column: str
    orders: Mapping[str, tuple[str, ...]]  # the levels of ordinal answers, lowest first
    labels: Mapping[str, str] = field(default_factory=dict)  # the wording of questions

    def cells(self, rows: int) -> "pd.Categorical[str]":
        changed = {
            each.name: value
            for each in fields(self.rules)
            if (value := getattr(self.rules, each.name)) != each.default
        }
        orders = {_ORDER + name: levels for name, levels in self.orders.items()}
        text = urlencode({**changed, "id": self.id_column, **orders}, doseq=True)
        labels = urlencode({_LABEL + name: label for name, label in self.labels.items()})
        if labels and len(text + labels) < _MAX_CELL - 100:  # no forecast depends on them
            text += f"&{labels}"
        checksum = _checksum(text)
        if len(text) + len(checksum) >= _MAX_CELL:
            raise InputError(
                f"the holidays and ordered answers take more than {_MAX_CELL:,} characters to "
                "describe; give --country in place of --holidays, or leave out some questions"
            )
        step = min(rows * len(text) // _NOTE_BYTES + 1, _WIDEST_STEP)
        whole = (np.arange(rows) % step == 0).astype(np.int8)
        return pd.Categorical.from_codes(whole, pd.Index([checksum, f"{checksum}:{text}"]))


def read_note(column: "pd.Series | None") -> TableNote | None:
    """The note in a table's NOTE_COLUMN; None if none of its rows has a whole one."""
    try:
        cells = [] if column is None else [str(cell) for cell in column.dropna().unique()]
    except (TypeError, NotImplementedError):
        raise _damaged() from None
    if len(cells) > _MAX_NOTES:
        raise _damaged()
    notes = [_parse(cell) for cell in cells if ":" in cell]
    if not notes:
        return None
    if len(set(map(_meaning, notes))) > 1:
        raise InputError(
            f"column {NOTE_COLUMN}: the rows were prepared with different outcomes or ways of "
            "counting days; prepare them all alike"
        )
    earliest = min(note.rules.start for note in notes)
    return replace(notes[0], rules=replace(notes[0].rules, start=earliest))


def _meaning(note: TableNote) -> tuple[object, ...]:
    rules = note.rules
    return rules.outcome, rules.window, rules.long_spell_days, rules.diagnoses, rules.days


def _parse(cell: str) -> TableNote:
    checksum, _, text = cell.strip().partition(":")
    if checksum != _checksum(text):
        raise _damaged()
    found: dict[str, tuple[str, ...]] = {}
    for key, value in parse_qsl(text):
        found[key] = (*found.get(key, ()), value)
    settings: dict[str, Any] = {}
    try:
        for each in fields(RegisterRules):
            if values := found.get(each.name):
                kind: Any = type(each.default) if isinstance(each.default, int) else str
                settings[each.name] = values if each.default == () else kind(values[0])
        orders = {k.removeprefix(_ORDER): v for k, v in found.items() if k.startswith(_ORDER)}
        labels = {k.removeprefix(_LABEL): v[0] for k, v in found.items() if k.startswith(_LABEL)}
        return TableNote(RegisterRules(**settings), found["id"][0], orders, labels)
    except (KeyError, TypeError, ValueError):
        raise _damaged() from None


def _checksum(text: str) -> str:
    """With a letter at each end, which a spreadsheet takes for neither a number nor a series."""
    return f"r{zlib.crc32(text.encode(errors='replace')):08x}r"


def _damaged() -> InputError:
    return InputError(
        f"column {NOTE_COLUMN}: its text was changed or cut short; run `poissa prepare` again"
    )
