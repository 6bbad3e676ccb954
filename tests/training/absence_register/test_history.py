"""History and outcomes against a walk through every day, and against changes to the future."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poissa.model.history.features import HISTORY_COLUMNS
from poissa.training.absence_register import Rules, prepare_table

FIRST, LAST, DAY = date(2019, 1, 1), date(2023, 12, 31), timedelta(1)
RULES = Rules(
    every_year=True,
    register_start=FIRST,
    register_end=LAST,
    sickness_types=("sick",),
    same_day="largest",
    open_spells="ongoing",
)
PEOPLE = st.sampled_from("ab")
# Spells crowd around the new years.
DAYS = st.builds(
    lambda year, offset: date(year, 1, 1) + offset * DAY,
    st.integers(2019, 2023),
    st.integers(-40, 40),
)
SPELLS = st.lists(
    st.builds(
        lambda person, start, length, *rest: (person, start, start + length * DAY, *rest),
        PEOPLE,
        DAYS,
        st.sampled_from([0, 0, 1, 4, 14, 28, 29, 400]),
        st.sampled_from(["sick", "sick", "sick", "leave"]),
        st.sampled_from([1, 1, 0.5]),
        st.sampled_from(["F32.1", "m54", "T14", "I10", "Flu"]),
    ),
    min_size=6,
    max_size=25,
)
CONTRACTS = st.lists(
    st.builds(
        lambda person, start, length, share: (person, start, start + length * DAY, share),
        PEOPLE,
        DAYS,
        st.sampled_from([50, 500, 3000]),
        st.sampled_from([1, 0.5]),
    ),
    min_size=1,
    max_size=4,
)
SOME_RULES = st.builds(
    lambda **rules: replace(RULES, **rules),
    days=st.sampled_from(["working", "calendar"]),
    outcome=st.sampled_from(["days", "long-spell", "frequent"]),
    diagnoses=st.sampled_from([(), ("F", "M5")]),
)
# Someone who makes every register valid.
STEADY = [("z", date(2019, 3, 4), date(2019, 3, 4), "sick", 1, code) for code in ("F32", "M54")]
EXAMPLES = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def prepare(spells, contracts, rules, answers=None):
    register = pd.DataFrame(
        [*spells, *STEADY], columns=["id", "start", "end", "type", "share", "diagnosis"]
    )
    jobs = pd.DataFrame(
        [*contracts, ("z", FIRST, None, 1)], columns=["id", "start", "end", "work_share"]
    )
    table = prepare_table(answers, register, employment=jobs, rules=rules).table
    return table[table["id"] != "z"]


def each_day(first, stop):
    return [first + n * DAY for n in range((stop - first).days)]


class Diary:
    """One person's days, one by one."""

    def __init__(self, person, spells, contracts, rules):
        self.rules, self.spells = rules, [s for s in spells if s[0] == person]
        jobs = [c for c in contracts if c[0] == person]
        self.employed = {d for c in jobs for d in each_day(max(c[1], FIRST), c[2] + DAY)}
        leave = self.levels("leave")
        self.potential = {day: 1 - leave.get(day, 0) for day in self.employed}

    def counts(self, day):
        return self.rules.days == "calendar" or day.weekday() < 5

    def levels(self, kind, codes=None):
        levels = {}
        for _, start, end, found, share, code in self.spells:
            if found == kind and (not codes or (code != "Flu" and code.upper().startswith(codes))):
                for day in self.employed.intersection(each_day(start, end + DAY)):
                    levels[day] = max(levels.get(day, 0), share)
        return levels

    def absent(self, codes=None):
        return {d: min(v, self.potential[d]) for d, v in self.levels("sick", codes).items()}

    def episodes(self, before=date.max, codes=None):
        found = []
        for day in sorted(d for d in self.levels("sick", codes) if d < before):
            if found and not any(map(self.counts, each_day(found[-1][1] + DAY, day))):
                found[-1][1] = day
            else:
                found.append([day, day])
        return found

    def history(self, baseline):
        def weighted(levels, half_life):
            ages = {(baseline - d).days: v for d, v in levels.items() if d < baseline}
            return sum(v * 0.5 ** (age / 365.25 / half_life) for age, v in ages.items())

        def rate(levels, half_life):
            years = weighted(self.potential, half_life) / 365.25
            return weighted(levels, half_life) / max(years, 0.5)

        episodes, absent = self.episodes(baseline), self.absent()
        seen = weighted(self.potential, np.inf)
        year = list(
            filter(self.counts, each_day((baseline - pd.DateOffset(years=1)).date(), baseline))
        )
        whole = self.employed.issuperset(year) and any(map(self.potential.get, year))
        previous = np.floor(sum(absent.get(d, 0) for d in year) + 0.5) if whole else np.nan
        onsets = {start: 1 for start, _ in episodes}
        recent = [(b - a).days + 1 for a, b in episodes if (baseline - b).days <= 1096]
        since = (baseline - episodes[-1][1]).days - 1 if episodes else round(seen)
        running = any(s[3] == "sick" and s[1] < baseline <= s[2] for s in self.spells)
        general = [rate(levels, years) for levels in (onsets, absent) for years in (1, 3)]
        general += [max(recent, default=0), min(since, 1096)]
        chapters = [
            rate({day: absent[day] for day in self.levels("sick", codes)}, 3)
            for codes in ("F", "M")
        ]
        if not episodes and seen < 365.25 / 2:
            general, chapters = [np.nan] * 6, [np.nan] * 2
        ongoing = recent[-1] if running and episodes and since == 0 else 0
        return [previous, min(seen, 1096) / 365.25, *general, ongoing, *chapters]

    def outcome(self, baseline, stop):
        codes = self.rules.diagnoses
        if self.rules.outcome == "days":
            days = [
                v for d, v in self.absent(codes).items() if baseline <= d < stop and self.counts(d)
            ]
            return np.floor(sum(days) + 0.5)
        new = [(a, b) for a, b in self.episodes(codes=codes) if baseline <= a < stop]
        if self.rules.outcome == "frequent":
            return len(new) >= 3
        if any(a < baseline <= b for a, b in self.episodes()):
            return None
        long = any((b - a).days >= 29 for a, b in new)
        return None if not long and any(b == LAST for _, b in new) else long

    def planned(self, baseline, stop):
        leave = [s[2] for s in self.spells if s[3:5] == ("leave", 1) and s[1] < baseline]
        back = max([baseline - DAY, *leave]) + DAY
        return sum(map(self.counts, each_day(back, stop)))


@EXAMPLES
@given(SPELLS, CONTRACTS, SOME_RULES)
def test_history_and_outcomes_agree_with_a_day_by_day_count(spells, contracts, rules):
    expected = {}
    for person in "ab":
        diary = Diary(person, spells, contracts, rules)
        for year in range(FIRST.year, LAST.year + 1):
            stop = date(year + 1, 1, 1)
            if baseline := min((d for d in diary.employed if d.year == year), default=None):
                outcome, planned = diary.outcome(baseline, stop), diary.planned(baseline, stop)
                if planned and outcome is not None:
                    expected[person, year] = [float(outcome), planned, *diary.history(baseline)]
    table = prepare(spells, contracts, rules).set_index(["id", "year"])
    assert set(table.index) == set(expected)
    for key, row in table[[table.columns[0], "planned_days", *HISTORY_COLUMNS]].iterrows():
        assert row.tolist() == pytest.approx(expected[key], abs=6e-4, nan_ok=True)


@EXAMPLES
@given(SPELLS, SPELLS, CONTRACTS, CONTRACTS, st.integers(2020, 2023), st.integers(0, 90))
def test_nothing_after_the_baseline_changes_a_predictor(spells, others, jobs, later, year, shift):
    baseline, jobs = date(year, 1, 1), [*jobs, ("a", FIRST, LAST, 0.5)]

    def with_another_future(rows, new, ends_too):
        kept = [
            (*row[:2], baseline + shift * DAY, *row[3:])
            if row[2] >= baseline and ends_too(row)
            else row
            for row in rows
            if row[1] < baseline
        ]
        return kept + [row for row in new if row[1] >= baseline + DAY * (len(row) == 4)]

    def predictors(spells, jobs, pain, rules):
        answers = pd.DataFrame(
            {"id": "a", "date": [baseline - DAY, baseline + DAY], "pain": [1, pain]}
        )
        table = prepare(spells, jobs, rules, answers)
        table = table if rules.as_of else table[table["year"] == year]
        employed = [job[0] for job in jobs if job[1] < baseline <= job[2]]
        known = ["pain", "planned_days", *HISTORY_COLUMNS]
        return table[table["id"].isin(employed)].set_index("id")[known].sort_index().astype(float)

    # The end of a leave that has begun is part of the plan.
    changed = with_another_future(spells, others, lambda row: row[3] == "sick")
    changed_jobs = with_another_future(jobs, later, lambda row: True)
    before = predictors(spells, jobs, 2, RULES)
    pd.testing.assert_frame_equal(before, predictors(changed, changed_jobs, 9, RULES))
    as_of = replace(RULES, as_of=baseline)
    pd.testing.assert_frame_equal(before, predictors(changed, changed_jobs, 9, as_of))
