"""Scores of single rows."""

import numpy as np
import pytest

from poissa.training import fit
from poissa.training.evaluation.rows import score, score_baseline
from poissa.training.simulate import simulate_cohort


@pytest.mark.parametrize("structure", ["none", "linear"])
def test_scoring_alike_rows_once_changes_no_score(structure):
    frame = simulate_cohort(300, seed=1)
    frame["years"] = 0.5 + frame.index % 3 / 4
    settings = {"response": "absence_days", "id": "employee_id", "exposure": "years"}
    model = fit(frame, model=f"negbin/{structure}", **settings)
    rows = model.reader.read_table(frame), frame["absence_days"].to_numpy(), [1, 10], 366
    found = score_baseline(model, model.components, *rows)
    np.testing.assert_allclose(found.table, score(model, *rows)[0].table, rtol=1e-9, atol=1e-10)
