"""`max_questions` on simulated rows, where the questions that matter are known."""

import math
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from poissa.errors import InputError
from poissa.training import Study, fit, train
from poissa.training.data.dataset import make_dataset
from poissa.training.report import write_report
from poissa.training.selection.projection import Projection
from poissa.training.selection.question_costs import question_costs, required_questions

SETTINGS = {"response": "days", "model": "poisson/linear", "workers": 1}
SCALE = {"scale": {"items": ["i1", "i2", "i3"]}}


def table(rows, slopes, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(5, 1, (rows, len(slopes))).round(1), columns=list(slopes))
    return frame.assign(days=rng.poisson(np.exp(0.5 + (frame - 5) @ pd.Series(slopes))))


def test_the_search_finds_the_best_subset_by_brute_force():
    frame = table(500, {"a": 0.1, "b": 0.4, "c": 0.0, "d": -0.25, "e": 0.17})
    frame["copy"] = frame.b + np.random.default_rng(1).normal(0, 0.5, 500)
    model = fit(frame, response="days", model="poisson/linear")
    data = make_dataset(frame, Study(response="days"))
    f = model.components[0].latents(x := model.encoding.encode(data.answers.codes)).mean[0]
    for size in (1, 2, 3):
        subsets = combinations(range(6), size)
        best = min(subsets, key=lambda kept: np.linalg.lstsq(x[:, kept], f - f.mean())[1])
        assert Projection(model, data).search(size, np.ones(6, dtype=int), []) == best


@pytest.mark.parametrize(
    ("budget", "expected"), [(0, set()), (2, {"a", "b"}), (3, {"scale"}), (4, {"scale", "a"})]
)
def test_a_scale_costs_its_items_and_history_nothing(budget, expected):
    slopes = {"i1": 0.27, "i2": 0.27, "i3": 0.27, "a": 0.33, "b": 0.1, "previous_absence_days": 0}
    frame, study = table(1500, slopes), Study(response="days", columns=SCALE)
    model, data = fit(frame, model="poisson/linear", study=study), make_dataset(frame, study)
    found = Projection(model, data).search(budget, question_costs(data), required_questions(data))
    assert {data.questionnaire.names[each] for each in found} == {
        "previous_absence_days",
        *expected,
    }


def test_the_model_asks_only_its_questions_and_quotes_their_share(tmp_path):
    slopes = {"a": 0.05, "b": 0.4, "c": 0.0, "<d>": -0.3, "e": 0.2}
    frame, fresh = table(800, slopes), table(5000, slopes, seed=1)
    training = train(frame, max_questions=2, **SETTINGS)
    short, full = training.model, train(frame, **SETTINGS).model
    assert short.questionnaire.names == ("b", "<d>") and len(short.drift.questions) == 2
    assert short.predict(fresh[["b", "<d>"]]).mean_days.equals(short.predict(fresh).mean_days)
    assert short.reader.read_records([[("a", 5.0), ("b", 5.0)]]).accepted.all()
    assert training.shortening.full.gain == pytest.approx(full.validation.gain)
    assert training.shortening.short.gain == pytest.approx(short.validation.gain)
    plain, of_short, of_full = (
        each.log_scores(each.reader.read_table(fresh), fresh.days.to_numpy())[0].mean()
        for each in (fit(frame, response="days", model="negbin/none"), short, full)
    )
    kept = (of_short - plain) / (of_full - plain)
    assert training.shortening.share == pytest.approx(kept, abs=3 * training.shortening.share_se)
    page = write_report(training, tmp_path).read_text()
    assert "asks 2 of 5 questions" in page and "<d>" not in page


def test_choosing_among_noise_gains_nothing():
    """Questions chosen once, on all rows, would seem to gain."""
    settings = SETTINGS | {"model": "poisson/linear:gaussian", "max_questions": 3}
    slopes = {f"q{number}": 0.0 for number in range(30)}
    found = [train(table(150, slopes, seed), **settings).shortening for seed in range(3)]
    assert np.mean([each.short.gain for each in found]) < 0
    assert all(math.isnan(each.share) for each in found)


def test_units_are_free_and_slopes_are_kept():
    frame = table(200, {"a": 0.0, "b": 0.1, "c": 0.4})
    frame = frame.assign(person=frame.index, unit=frame.index % 5)
    settings = {"random": {"unit": {"slopes": ["b"]}}, "id": "person", "validation": {"folds": 2}}
    model = train(frame, max_questions=2, **settings, **SETTINGS).model
    assert model.questionnaire.names == ("b", "c", "unit")
    assert model.predict(frame).mean_days.notna().all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"columns": SCALE}, "shortest predictor needs 3"),
        ({"prune": True}, "neither prune"),
        ({"model": "poisson/none"}, "a candidate with predictors"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(InputError, match=message):
        train(
            table(100, dict.fromkeys(("i1", "i2", "i3"), 0.1)),
            max_questions=2,
            **SETTINGS | settings,
        )
