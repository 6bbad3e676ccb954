import numpy as np
import pytest

from poissa.training import fit
from poissa.training.selection.stacking import stack

QUESTIONS = ["deps_score", "pain_impairment", "work_status", "bmi"]


@pytest.fixture(scope="module")
def records(cohort):
    return cohort.dropna().head(12)


def at_reference(model, records, name):
    question = model.questionnaire.questions[model.questionnaire.names.index(name)]
    return records.assign(**{name: question.reference_answer})


@pytest.mark.parametrize("name", QUESTIONS)
def test_an_effect_is_the_change_from_the_reference_answer(model, records, name):
    own = model.predict(records, effects=True)
    reference = model.predict(at_reference(model, records, name), effects=True)
    days, chance = (own[c] - reference[c] for c in ("mean_days", "p_any"))
    assert own[f"effect_days.{name}"].to_numpy() == pytest.approx(days, abs=1e-3)
    assert own[f"effect_p_any.{name}"].to_numpy() == pytest.approx(chance, abs=1e-5)
    assert (reference.filter(regex=rf"^effect.*\.{name}$") == 0).all(axis=None)


@pytest.mark.parametrize("name", ["zinb/linear", "hurdle-negbin/spline+matern52"])
def test_with_other_answers_missing_it_is_still_that_change(cohort, name):
    model = fit(cohort, response="absence_days", id="employee_id", model=name)
    answers = cohort.dropna()[list(model.questionnaire.names)].head(120)
    shares = np.resize([0, 0.1, 0.5], (120, 1))
    records = answers.mask(np.random.default_rng(0).random(answers.shape) < shares)
    table = model.predict(records, effects=True)
    assert table.mean_days.to_numpy() == pytest.approx(model.predict(records).mean_days)
    alone = model.predict(records.tail(1), effects=True).filter(like="effect")
    np.testing.assert_allclose(alone, table.tail(1).filter(like="effect"), atol=1e-8)
    for question in QUESTIONS:
        answered = records[question].notna()
        reference = model.predict(at_reference(model, records, question))
        for effect, column in (("days", "mean_days"), ("p_any", "p_any")):
            change = (table[column] - reference[column])[answered]
            found = table[f"effect_{effect}.{question}"][answered].to_numpy()
            assert found == pytest.approx(change, abs=1e-3)


def test_a_missing_answer_has_no_effect(model, records):
    result = model.predict(records.assign(bmi=np.nan), effects=True)
    assert result.filter(like=".bmi").isna().all(axis=None)
    assert result.filter(like=".age").notna().all(axis=None)


@pytest.mark.parametrize(
    "names", [["negbin/linear"], ["hurdle-negbin/spline"], ["zinb/linear", "ordinal/spline"]]
)
def test_intervals_match_many_posterior_draws(cohort, records, names):
    members = [fit(cohort, response="absence_days", id="employee_id", model=n) for n in names]
    model = stack(members, np.full(len(names), 1 / len(names)))
    table, rng, errors = model.predict(records, effects=True), np.random.default_rng(0), []
    for name in QUESTIONS:
        sides = [records, at_reference(model, records, name)]
        inputs = [model.encoding.encode(model.reader.read_table(side).codes) for side in sides]
        draws = []
        for component in model.components:
            weights = component.draw_weights(4000, rng)
            own, usual = (component.latents_given(x, weights)[0] for x in inputs)
            draws.append(
                component.family.outcomes(own, 366) - component.family.outcomes(usual, 366)
            )
        for outcome, sample in zip(("days", "p_any"), np.concatenate(draws, axis=-1), strict=True):
            low, high = np.quantile(sample, [0.025, 0.975], axis=1)
            for limit, exact in {"low": low, "high": high}.items():
                error = table[f"effect_{outcome}_{limit}.{name}"].to_numpy() - exact
                errors += list(np.abs(error[high > low + 1e-9]) / (high - low)[high > low + 1e-9])
    assert np.mean(errors) < 0.04
    assert np.max(errors) < 0.2


def test_the_unexplained_part_of_a_gp_is_shared_by_close_inputs(model, records):
    usual = at_reference(model, records, "bmi")
    table = model.predict(usual.assign(bmi=usual.bmi + 0.001), effects=True)
    assert table.filter(regex=r"effect_days.*\.bmi").abs().max(axis=None) < 0.005
