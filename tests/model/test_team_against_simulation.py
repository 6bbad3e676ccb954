"""Totals of fitted models, against brute force. A chance may be off by 0.03, and an sd by 10%."""

from dataclasses import replace

import numpy as np
import pytest

from poissa.model.team_sharing import Sharing
from poissa.training import fit
from poissa.training.selection.stacking import stack
from tests.model.simulated_totals import simulated_totals
from tests.training.mixed.support import COLUMNS, workforce

LEVELS = (0.05, 0.25, 0.5, 0.75, 0.95)
FEW = ["absence_days", "age", "sex", "deps_score", "pain_impairment"]


def check(model, team, unseen=None):
    found = replace(model, sharing=Sharing(0, 0)).predict_team(team, quantiles=LEVELS)
    totals = simulated_totals(model, team, 2500, unseen)
    for level, days in found.quantiles.items():
        assert np.mean(totals < days) - 0.03 < level < np.mean(totals <= days) + 0.03
    assert found.sd_days == pytest.approx(totals.std(), rel=0.1)


def fitted(frame, name, **settings):
    return fit(frame, response="absence_days", model=name, **settings)


def test_a_stack(cohort):
    members = [fitted(cohort[FEW], name) for name in ("hurdle-ordinal/matern52", "zinb/linear")]
    check(stack(members, np.array([0.6, 0.4])), cohort[:50])


def test_a_small_training_set(cohort):
    check(fitted(cohort[FEW][:50], "hurdle-negbin/linear"), cohort[100:250])


def test_missing_answers_and_exposure(cohort):
    rng = np.random.default_rng(0)
    frame = cohort[FEW].assign(days_at_work=np.maximum(cohort.absence_days, 220))
    model = fitted(frame, "hurdle-ordinal/linear", exposure="days_at_work", exposure_in_days=True)
    team = frame[:60].mask(rng.random((60, 6)) < 0.3).assign(days_at_work=rng.integers(20, 220, 60))
    check(model, team)


@pytest.mark.parametrize("family", ["negbin", "hurdle-ordinal"])
@pytest.mark.parametrize("new_units", [0, 1, 6])
def test_random_effects(family, new_units):
    random = {"team": {}, "person": {}}
    model = fit(workforce(teams=20, size=15), model=f"{family}/linear", **COLUMNS, random=random)
    team = workforce(teams=4, size=15, years=1)
    if new_units:
        team["team"] = [f"new {number % new_units}" for number in range(60)]
    check(model, team, "team" if new_units else None)
