"""Matching ids across the tables."""

import numpy as np
import pandas as pd

from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.timeline import Ints


class People:
    """Numbers the questionnaire's people from 0; other ids get numbers from `count` up."""

    def __init__(self, questionnaire: Fields, loose: bool) -> None:
        self._loose = loose
        self.of_row, self._known = self._ids(questionnaire, questionnaire.require("id"))
        self.count = len(self._known)

    def match(self, table: Fields) -> Ints:
        column = table.require("register_id")
        positions, ids = self._ids(table, column)
        person = self._known.get_indexer(ids)
        strangers = person < 0
        if strangers.any():
            # Left unmatched, such a person would seem never to have been absent.
            alike = strangers & (_loosen(self._known).unique().get_indexer(_loosen(ids)) >= 0)
            table.refuse(
                alike[positions],
                column,
                "the id differs from one in the questionnaire only by leading zeros or letter "
                "case; if they are the same person, give --loose-ids",
            )
            person[strangers] = self.count + np.arange(strangers.sum())
        return person[positions]

    def _ids(self, table: Fields, column: str) -> tuple[Ints, pd.Index]:
        positions, cells = pd.factorize(table.frame[column])
        table.refuse(positions < 0, column, "the id is missing")
        text = cells.astype(str).str.replace(r"^(\d+)\.0$", r"\1", regex=True)
        merged, ids = pd.factorize(_loosen(text) if self._loose else text)
        return merged[positions], ids


def _loosen(ids: pd.Index) -> pd.Index:
    return ids.str.lower().str.lstrip("0")
