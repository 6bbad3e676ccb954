"""Matching ids across the tables."""

import numpy as np
import pandas as pd

from poissa.model.history.timeline import Ints
from poissa.training.absence_register.fields import Fields


class People:
    """Numbers the first table's people from 0; other tables' get numbers from `count` up."""

    def __init__(self, first: Fields, loose: bool) -> None:
        self._loose = loose
        self.of_row, self.ids, self.spellings = self._ids(first, first.require("id"))
        self.count = len(self.ids)

    def match(self, table: Fields) -> Ints:
        column = table.require("register_id")
        positions, ids, spellings = self._ids(table, column)
        person = self.ids.get_indexer(ids)
        strangers = person < 0
        if strangers.any():
            # Left unmatched, such a person would seem never to have been absent.
            alike = strangers & (_loosen(self.ids).unique().get_indexer(_loosen(ids)) >= 0)
            table.refuse(
                alike[positions],
                column,
                "the id differs from one in another file only by leading zeros or letter "
                "case; if they are the same person, give --loose-ids",
            )
            person[strangers] = len(self.ids) + np.arange(strangers.sum())
            self.ids = self.ids.append(ids[strangers])
            self.spellings = self.spellings.astype(str).append(spellings[strangers].astype(str))
        return person[positions]

    def _ids(self, table: Fields, column: str) -> tuple[Ints, pd.Index, pd.Index]:
        """Each row's position among the distinct ids; those as compared, and as first written."""
        positions, cells = pd.factorize(table.frame[column])
        table.refuse(positions < 0, column, "the id is missing")
        text = cells.astype(str).str.replace(r"^(\d+)\.0$", r"\1", regex=True)
        if not self._loose and text.equals(cells):  # hashing a million ids again is slow
            return positions, text, text
        merged, ids = pd.factorize(_loosen(text) if self._loose else text)
        first = np.unique(merged, return_index=True)[1]
        return merged[positions], ids, cells[first] if cells.dtype.kind == "i" else text[first]


def _loosen(ids: pd.Index) -> pd.Index:
    return ids.str.lower().str.lstrip("0")
