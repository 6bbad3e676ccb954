"""Working memory stays under 100 MB, however wide the model, long its year or large the batch."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest

from poissa.model import Model, Request
from poissa.model.component import Component
from poissa.model.encoding import VALUE, Encoding
from poissa.model.families import FAMILIES
from poissa.model.questionnaire import Question, Questionnaire, Response
from poissa.model.team import forecast_team
from poissa.model.terms import Basis, Constant, Linear


def made_up_model(family, predictors, max_days=366, doubt=0.001):
    inputs, zeros = np.arange(predictors), np.zeros(predictors)
    questions = tuple(Question(f"x{index}", "numeric") for index in inputs)
    encoding = Encoding(
        inputs, np.full(predictors, VALUE), zeros, zeros, zeros + 1, np.eye(predictors), zeros[:0]
    )
    family, days = FAMILIES[family], np.random.default_rng(0).geometric(0.1, 500) - 1
    family = family.with_shape(days, np.arange(500), max_days)
    basis = Basis((Constant(np.ones(1)), Linear(np.ones(predictors), inputs)))
    size = family.latent_count * basis.width
    bases = (basis,) * family.latent_count
    component = Component(1.0, family, bases, np.full(size, 0.02), doubt * np.eye(size))
    return Model(
        "made-up", Questionnaire(questions, Response("y", max_days)), encoding, (component,)
    )


def answers_for(model, count, missing):
    rng, names = np.random.default_rng(0), model.questionnaire.names
    frame = pd.DataFrame(rng.standard_normal((count, len(names))), columns=names)
    return model.reader.read_table(frame.mask(rng.random(frame.shape) < missing))


def peak_megabytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


def test_a_team_with_many_gaps_on_a_wide_model():
    model = made_up_model("negbin", 300)
    answers = answers_for(model, 150, 0.5)
    assert peak_megabytes(lambda: forecast_team(model, answers)) < 100


@pytest.mark.parametrize(("count", "missing"), [(2, 0.5), (100, 0)])
def test_effects_on_a_wide_model(count, missing):
    model = made_up_model("negbin", 300)
    answers = answers_for(model, count, missing)
    assert peak_megabytes(lambda: model.forecast(answers, Request(effects=True))) < 100


def test_a_long_year_with_many_quantiles():
    model = made_up_model("hazard", 2, max_days=5000)
    answers, levels = answers_for(model, 600, 0), tuple(np.linspace(0.01, 0.999, 400))
    assert peak_megabytes(lambda: model.forecast(answers, Request(levels))) < 100
    assert peak_megabytes(lambda: forecast_team(model, answers)) < 100


def test_the_table_of_a_compound_family_for_a_long_year():
    family = FAMILIES["compound-poisson"]
    assert peak_megabytes(lambda: family.probabilities(np.zeros(1), 5000)) < 100


def test_very_uncertain_latents():
    model = made_up_model("hazard", 2, doubt=9)
    answers = answers_for(model, 60, 0)
    assert peak_megabytes(lambda: model.forecast(answers, Request())) < 100


def test_the_size_of_blocks_changes_no_figure(model, cohort, monkeypatch):
    frame = cohort[:30].mask(np.random.default_rng(0).random(cohort[:30].shape) < 0.04)
    table, team = model.predict(frame, effects=True), model.predict_team(frame)
    monkeypatch.setattr("poissa.model.arrays.BLOCK_NUMBERS", 4000)
    pd.testing.assert_frame_equal(model.predict(frame, effects=True), table, atol=1e-8, rtol=0)
    assert model.predict_team(frame).sd_days == pytest.approx(team.sd_days)
