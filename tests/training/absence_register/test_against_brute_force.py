"""The piecewise count against a walk through every day, in exact fractions."""

import math
from datetime import date, timedelta
from fractions import Fraction

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poissa.errors import InputError
from poissa.model.history import timeline
from poissa.training.absence_register import Rules, prepare_table

ROUND = {"nearest": lambda x: math.floor(x + Fraction(1, 2)), "up": math.ceil, "down": math.floor}
HOLIDAYS = [date(2023, 12, 6), date(2024, 1, 1), date(2024, 5, 1)]
PEOPLE = st.sampled_from("abc")
SHARES = st.sampled_from([Fraction(1), Fraction(1), Fraction(1, 2), Fraction(4, 5)])
# Spells crowd around the questionnaire dates and the windows' far edges.
DAYS = st.builds(
    lambda year, offset: date(year, 2, 1) + timedelta(offset),
    st.sampled_from([2023, 2024, 2024, 2025]),
    st.integers(0, 50),
)


@st.composite
def spells(draw):
    start = draw(DAYS)
    length = draw(st.sampled_from([None, 0, 0, 1, 4, 9, 30, 400]))
    end = None if length is None else start + timedelta(length)
    kind = draw(st.sampled_from(["sick", "sick", "leave"]))
    return draw(PEOPLE), start, end, kind, draw(SHARES), draw(st.sampled_from([None, None, 3, 20]))


CONTRACTS = st.builds(
    lambda person, start, length, share: (
        person,
        start,
        start + timedelta(length) if start and length else None,
        share,
    ),
    PEOPLE,
    st.none() | DAYS,
    st.sampled_from([None, 20, 400]),
    SHARES,
)
RULES = st.builds(
    Rules,
    window=st.sampled_from(["after", "after", "before"]),
    days=st.sampled_from(["working", "calendar"]),
    rounding=st.sampled_from(list(ROUND)),
    sickness_types=st.just(("sick",)),
    same_day=st.just("largest"),
    open_spells=st.sampled_from(["ongoing", "one-day"]),
    register_start=st.sampled_from([date(2020, 1, 1), date(2023, 3, 1)]),
    register_end=st.sampled_from([date(2026, 1, 1), date(2024, 3, 5)]),
)


def each_day(first, stop):
    return [first + timedelta(i) for i in range((stop - first).days)]


def is_working(day):
    return day.weekday() < 5 and day not in HOLIDAYS


def resolve(own, rules):
    """(first, last, type, share of own day, share of a full day) for one person's spells."""
    closed = [
        (start, end or start, kind, share, hours)
        for _, start, end, kind, share, hours in own
        if end or hours or rules.open_spells == "one-day"
    ]
    for start, end, kind, share, hours in closed:
        scheduled = max(sum(map(is_working, each_day(start, end + timedelta(1)))), 1) * 15
        yield start, end, kind, *((0, Fraction(2 * hours, scheduled)) if hours else (share, 0))
    for _, start, _, kind, share, _ in own:
        if not any((start, kind) == (other[0], other[2]) for other in closed):
            yield start, date.max, kind, share, 0


def walk(first, stop, own_spells, own_contracts, rules):
    absent = potential = 0
    whole = True
    for day in each_day(first, stop):
        if rules.days == "working" and not is_working(day):
            continue
        shares = [s for _, start, end, s in own_contracts if (start or day) <= day <= (end or day)]
        if not shares or not rules.register_start <= day <= rules.register_end:
            whole = False
            continue
        work = max(shares)
        lost = {"sick": 0, "leave": 0}
        for start, end, kind, relative, absolute in own_spells:
            if start <= day <= end:
                lost[kind] = max(lost[kind], relative, absolute / work)
        available = max(1 - lost["leave"], 0)
        potential += available
        absent += min(lost["sick"], available)
    return ROUND[rules.rounding](absent), math.ceil(potential), whole


def anniversary(day, years):
    return date(day.year + years, day.month, 28 if (day.month, day.day) == (2, 29) else day.day)


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.tuples(PEOPLE, st.dates(date(2024, 2, 26), date(2024, 3, 3))),
        min_size=2,
        max_size=4,
        unique=True,
    ),
    st.lists(spells(), min_size=4, max_size=16),
    st.lists(CONTRACTS, min_size=2, max_size=6),
    RULES,
)
def test_days_agree_with_a_day_by_day_count(answers, register, contracts, rules):
    register = [*register, register[0], (answers[0][0], date(2024, 1, 2), None, "sick", 1, None)]
    expected = {}
    for row, (person, day) in enumerate(answers):
        own = list(resolve([s for s in register if s[0] == person], rules))
        jobs = [c for c in contracts if c[0] == person]
        past = walk(anniversary(day, -1), day, own, jobs, rules)
        if rules.window == "before":
            values = list(past[:2])
        else:
            future = walk(day, anniversary(day, 1), own, jobs, rules)
            values = [*future[:2], past[0] if past[1] and past[2] else -1]
        if values[1]:
            expected[row] = values

    def run():
        spell_columns = ["id", "start", "end", "type", "share", "hours"]
        jobs = pd.DataFrame(contracts, columns=["id", "start", "end", "work_share"])
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(timeline, "_PEOPLE_AT_ONCE", 2)
            return prepare_table(
                pd.DataFrame(answers, columns=["id", "date"]),
                pd.DataFrame(register, columns=spell_columns).astype({"share": float}),
                employment=jobs.astype({"work_share": float}),
                holidays=pd.DataFrame({"day": HOLIDAYS}),
                rules=rules,
            )

    if not expected:
        with pytest.raises(InputError, match="no respondent"):
            run()
        return
    prepared = run()
    assert (
        prepared.table.filter(regex="(absence|potential)_days").fillna(-1).T.to_dict("list")
        == expected
    )
    left_out = prepared.left_out.query("file == 'questionnaire'")["row"]
    assert sorted([*left_out, *expected]) == list(range(len(answers)))
