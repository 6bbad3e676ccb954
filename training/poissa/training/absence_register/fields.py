"""One input table's columns by role, with errors that point at the cell."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.model.history.timeline import Flags, Floats, Ints
from poissa.reprs import brief_repr
from poissa.text import heading, words
from poissa.training.absence_register.settings import USUAL_NAMES, Columns


@brief_repr
@dataclass(frozen=True)
class Fields:
    label: str  # how messages name the table
    frame: pd.DataFrame  # its index holds the row numbers for messages
    columns: Columns

    def find(self, role: str) -> str | None:
        """The column that plays the role, if any. A name that the user gave must exist."""
        given = getattr(self.columns, role)
        tries = [(given,)] if given else [USUAL_NAMES[role]]
        if role == "register_id" and not given and self.columns.id:
            tries.insert(0, (self.columns.id,))
        for names in tries:
            wanted = set(map(words, names))
            found = [n for n in self.frame.columns if {words(n), words(heading(n))} & wanted]
            if given in found:
                return str(given)
            if len(found) > 1:
                raise InputError(f"{self.label}: choose among columns {found} with {_flag(role)}")
            if found:
                return found[0]
        if given:
            raise InputError(f"{self.label}: no column {given}; check {_flag(role)}")
        return None

    def named(self, name: str, flag: str) -> str:
        """The column that the user named with a flag."""
        found = [column for column in self.frame.columns if words(column) == words(name)]
        if not found:
            raise InputError(f"{self.label}: no column {name}; check {flag}")
        return found[0]

    def require(self, role: str) -> str:
        if (name := self.find(role)) is None:
            usual = " or ".join(USUAL_NAMES[role])
            raise InputError(f"{self.label}: no column {usual}; name yours with {_flag(role)}")
        return name

    def refuse(self, wrong: Flags, column: str | None, cause: str) -> None:
        if count := int(wrong.sum()):
            more = f" (and {count - 1:,} more rows)" if count > 1 else ""
            row = self.frame.index[int(wrong.argmax())]
            raise InputError(f"{self.label}, row {row}{more}, column {column}: {cause}")

    def distinct(self, column: str | None) -> tuple[list[str], Ints]:
        """The column's distinct cells as text, the last being "", and each row's position."""
        if column is None:
            return [""], np.zeros(len(self.frame), np.int64)
        positions, cells = pd.factorize(self.frame[column])
        if isinstance(cells, pd.DatetimeIndex) and (cells == cells.normalize()).all():
            cells = cells.strftime("%Y-%m-%d")
        text = [str(cell).strip().removesuffix(".0") for cell in cells.tolist()]
        return [*text, ""], np.where(positions < 0, len(text), positions)

    def numbers(self, column: str | None, unit: str) -> tuple[Floats, Flags]:
        """Numbers, NaN where blank, and whether the unit was typed beside each."""
        text, positions = self.distinct(column)
        cells = pd.Series(text, dtype=str)
        bare = cells.str.removesuffix(unit).str.strip().str.replace(",", ".")
        values = np.array(pd.to_numeric(bare, errors="coerce"), dtype=float)
        if unit == "h":
            clock = cells.str.extract(r"^(\d+):([0-5]\d)(?::00)?$").astype(float).to_numpy()
            values = np.where(np.isnan(values), clock[:, 0] + clock[:, 1] / 60, values)
        wrong = (cells != "").to_numpy() & ~(np.isfinite(values) & (values >= 0))
        self.refuse(wrong[positions], column, "expected a number, 0 or more")
        return values[positions], cells.str.endswith(unit).to_numpy(dtype=bool)[positions]

    def shares(self, column: str | None) -> Floats:
        """Fractions or percentages as fractions; a blank is a whole."""
        values, has_sign = self.numbers(column, "%")
        percent = has_sign | (values > 1)
        self.refuse(values > 100, column, "a share cannot be above 100%")
        if (percent & ~has_sign).any():
            self.refuse(
                ~has_sign & (values > 0) & (values < 5),
                column,
                "write every share as a fraction (0.5) or every share as a percentage (50)",
            )
        return np.nan_to_num(np.where(percent, values / 100, values), nan=1.0)


def _flag(role: str) -> str:
    return "--id" if role == "id" else f"--{role.replace('_', '-')}-column"
