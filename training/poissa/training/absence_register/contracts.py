"""Who is employed when, and what else their contracts say."""

from dataclasses import dataclass, replace

import numpy as np

from poissa.model.history.timeline import NEVER, Ints, Periods, ranges
from poissa.reprs import brief_repr
from poissa.text import words
from poissa.training.absence_register.dates import BLANK, read_dates
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.settings import Rules
from poissa.training.absence_register.unused_columns import check_contract_columns
from poissa.training.data.identifiers import may_number_rows

NONE = -1  # in place of a contract's position


@brief_repr
@dataclass(frozen=True)
class Contracts:
    periods: Periods
    planned_stop: Ints  # of a fixed term, as agreed at its start; else NEVER
    has_shares: bool = False
    other_columns: tuple[str, ...] = ()  # of the employment table, such as a unit

    @property
    def people(self) -> Ints:
        return np.flatnonzero(np.bincount(self.periods.person))

    def with_always_employed(self, person: Ints) -> "Contracts":
        periods, never = self.periods, np.full(len(person), NEVER)
        added = Periods(
            np.append(periods.person, person),
            np.append(periods.start, 0 * never),
            np.append(periods.stop, never),
            np.append(periods.level, np.ones(len(person))),
        )
        return replace(self, periods=added, planned_stop=np.append(self.planned_stop, never))

    def first_in(self, person: Ints, start: Ints, stop: Ints) -> Ints:
        """For each period, the contract that holds its earliest employed day, or NONE.

        Of several, it is the one with the largest share.
        """
        periods = self.periods
        order = periods.person.argsort(kind="stable")
        counts = np.bincount(periods.person, minlength=person.max(initial=0) + 1)
        ends = counts.cumsum()
        row, position = ranges((ends - counts)[person], ends[person])
        contract = order[position]
        day = np.maximum(periods.start[contract], start[row])
        share = periods.level[contract]
        holds = (day < np.minimum(periods.stop[contract], stop[row])) & (share > 0)
        # The day, the share and the contract in one number, so that one minimum settles them all.
        rank = day << 44 | ((1 - share) * 4095).astype(np.int64) << 32 | contract
        best = np.full(len(person), 2**62)
        np.minimum.at(best, row[holds], rank[holds])
        return np.where(best == 2**62, NONE, best % 2**32)


def no_contracts() -> Contracts:
    none = np.zeros(0, np.int64)
    return Contracts(Periods(none, none, none, np.zeros(0)), none)


def read_contracts(table: Fields, person: Ints, rules: Rules, own_table: bool) -> Contracts:
    """Employment periods; a blank date sets no limit. A table of its own may say start and end."""

    def date_column(role: str) -> str | None:
        plain = Fields(table.label, table.frame, replace(table.columns, start=None, end=None))
        return table.find(f"employment_{role}") or (plain.find(role) if own_table else None)

    columns = [date_column("start"), date_column("end"), table.find("planned_end")]
    share, others = table.find("work_share"), []
    if own_table:
        known = {*columns, share, table.find("register_id")}
        if columns[0] is None and set(table.frame.columns) - known:
            table.require("employment_start")  # it is probably there under another name
        check_contract_columns(table, known, rules)
        ignored = set(map(words, rules.ignored_columns))
        others = [
            name
            for name in table.frame.columns
            if not (name in known or words(name) in ignored or may_number_rows(name))
        ]
    start, *ends = read_dates(table, columns, rules)
    for end, column in zip(ends, columns[1:], strict=True):
        table.refuse((end != BLANK) & (end < start), column, "employment ends before it starts")
    stop, planned = (np.where(end == BLANK, NEVER, np.minimum(end + 1, NEVER)) for end in ends)
    periods = Periods(person, np.maximum(start, 0), stop, table.shares(share))
    return Contracts(periods, planned, share is not None, tuple(others))
