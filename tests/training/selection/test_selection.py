import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm, sem

from poissa.errors import FitError, InputError
from poissa.training import Study, train
from poissa.training.data.dataset import make_dataset
from poissa.training.fitting.fitter import Fitter
from poissa.training.selection.folds import make_splits
from poissa.training.selection.paired import PairedComparer
from poissa.training.selection.stacking import choose
from poissa.training.simulate import GROUPS

COLUMNS = {"response": "absence_days", "id": "employee_id"}
FEW = ("deps_score", "pain_impairment", "sex", "bmi")


@pytest.fixture(scope="module")
def panel(cohort):
    years = pd.concat([cohort.assign(year=year) for year in (2024, 2025, 2026)], ignore_index=True)
    return years.assign(site=np.where(years.index == 0, 1, years.index % 400 % 7))


def choose_by_density(scores, max_members, plain=0):
    return choose(scores, 0 * scores, max_members, plain)


def splits_of(frame, **validation):
    study = Study(**COLUMNS, predictors=FEW, validation=validation)
    return make_splits(make_dataset(frame, study), frame, study.validation, 0)[0]


@pytest.mark.parametrize(
    "validation", [{}, {"method": "holdout"}, {"method": "sites", "column": "site"}]
)
def test_no_person_is_on_both_sides(panel, validation):
    splits = splits_of(panel, **validation)
    for split in splits:
        assert not set(panel.employee_id[split.train]) & set(panel.employee_id[split.test])
        if "column" in validation:
            assert not set(panel.site[split.train]) & set(panel.site[split.test])
    tested = np.concatenate([split.test for split in splits])
    assert len(set(tested)) == len(tested) == (300 if len(splits) == 1 else 1200)


def test_the_latest_period_is_held_out(panel):
    (split,) = splits_of(panel, method="latest", column="year")
    assert (set(panel.year[split.train]), set(panel.year[split.test])) == ({2024, 2025}, {2026})
    with pytest.raises(InputError, match="start with the year"):
        splits_of(
            panel.assign(year="1.2." + panel.year.astype(str)), method="latest", column="year"
        )


def test_named_seasons_are_not_sorted_as_text(panel):
    seasons = np.where(panel.year > 2024, "2025-autumn", "2025-spring")
    with pytest.raises(InputError, match="start with the year"):
        splits_of(panel.assign(year=seasons), method="latest", column="year")
    assert (
        splits_of(
            panel.assign(year="2025-Q" + (panel.year % 10 - 3).astype(str)),
            method="latest",
            column="year",
        )[0].test[0]
        == 800
    )


def test_leave_one_out_does_not_learn_from_the_same_person(cohort):
    noise = cohort[:60].assign(absence_days=cohort.absence_days[60:120].to_numpy())
    study = Study(**COLUMNS, models=("negbin/matern52",), validation={"method": "loo", "folds": 2})
    training = train(pd.concat([noise] * 5, ignore_index=True), study, workers=1)
    assert max(row.gain for row in training.loo_leaderboard) < 0.15


def test_stacking_finds_the_weights_of_a_true_mixture():
    rng = np.random.default_rng(0)
    y = rng.normal(np.where(rng.random(4000) < 0.3, -2, 2))
    weights = choose_by_density(np.array([norm.logpdf(y, centre) for centre in (-2, 9, 2)]), 3)
    assert weights == pytest.approx([0.3, 0, 0.7], abs=0.02)


@pytest.mark.parametrize(("lead", "expected"), [(0.0019, [1, 0]), (0.0021, [0, 1])])
def test_a_tie_goes_to_the_simpler_model(lead, expected):
    scores = -np.random.default_rng(0).exponential(size=500)
    assert choose_by_density(np.array([scores, scores + lead]), 3).tolist() == expected


def test_a_model_without_predictors_is_never_part_of_a_stack():
    y = np.random.default_rng(0).normal(np.tile([-2, 2, 2], 500))
    scores = np.array([norm.logpdf(y, centre) for centre in (-2, 2)])
    assert choose_by_density(scores, 3).min() > 0.3
    assert choose_by_density(scores, 3, plain=1).tolist() == [0, 1]
    assert choose_by_density(scores[::-1], 3, plain=1).tolist() == [1, 0]


def test_paired_differences_count_people_not_rows():
    differences = np.random.default_rng(0).normal(0.03, 1, 3000)
    once = PairedComparer(np.arange(3000)).compare(differences)
    thrice = PairedComparer(np.arange(9000) // 3).compare(np.repeat(differences, 3))
    assert once.se == pytest.approx(thrice.se) == sem(differences)
    assert thrice.p_positive == pytest.approx(norm.cdf(once.mean / once.se), abs=0.04)


def test_a_failed_candidate_is_reported_and_the_rest_go_on(cohort):
    short = cohort.assign(absence_days=cohort.absence_days.clip(upper=9))
    study = Study(**COLUMNS, predictors=FEW, models=("three-part/linear", "negbin/linear"))
    training = train(short, study, workers=1)
    assert training.model.name == "negbin/linear"
    assert {row.name: row.status[:6] for row in training.leaderboard} == {
        "negbin/linear": "ok",
        training.model.validation.baseline: "ok",
        "three-part/linear": "failed",
    }
    with pytest.raises(FitError, match="no candidate"):
        train(short, study.updated(models=["three-part/linear"]), workers=1)


def test_the_quoted_figure_is_that_of_models_which_never_saw_the_rows(cohort):
    training = train(cohort, Study(**COLUMNS, predictors=FEW), workers=1)
    scores, learned = [], cohort.iloc[training.release.learned.positions]
    for piece in training.held_out:
        rows = cohort.iloc[piece.data.positions]
        others = learned.drop(rows.index)
        centre = piece.model.encoding.centre[piece.model.questionnaire.names.index("bmi")]
        assert centre == pytest.approx(others.bmi.mean(), abs=0.02)
        pmf = piece.model.predict(rows, pmf=True).filter(like="pmf_").to_numpy()
        scores += list(np.log(pmf[np.arange(len(rows)), rows.absence_days]))
    assert len(scores) == len(learned)
    assert training.model.validation.cv_mlpd == pytest.approx(np.mean(scores))
    assert training.model.validation.cv_mlpd > training.model.validation.baseline_mlpd + 0.05


def test_the_thesis_preset_runs_both_stages_and_quotes_a_refitted_figure(cohort):
    columns = {name: {"group": group} for group, names in GROUPS.items() for name in names}
    study = Study(
        **COLUMNS,
        preset="thesis",
        predictors=FEW,
        columns=columns,
        validation={"folds": 2},
    )
    training = train(cohort[:150], study, workers=1)
    cells = [row for row in training.loo_leaderboard if row.name.endswith("]")]
    assert [row.status for row in cells] == ["ok"] * 18 * 3
    winner = cells[0].name
    assert winner.endswith("[individual + health + symptoms]")
    refitted = {row.name: row.cv_mlpd for row in training.leaderboard}
    assert set(refitted) == {winner, f"{winner}, pruned", "negbin/none"}
    assert training.model.validation.cv_mlpd < cells[0].cv_mlpd
    kept = {step.comparison.question for step in training.explanation.variables.selected}
    assert kept
    assert {c.question for c in training.pruned.model.comparisons if abs(c.mean) > 1e-9} == kept


def test_a_winner_that_fails_on_all_rows_gives_way_to_the_next(cohort, monkeypatch):
    settings = COLUMNS | {"predictors": FEW, "models": ("poisson/linear", "hurdle-negbin/linear")}
    assert train(cohort, workers=1, **settings).model.name == "hurdle-negbin/linear"
    fit = Fitter.fit

    def failing(fitter, spec, *others):
        if spec.family_name == "hurdle-negbin" and len(fitter.design.data) > 0.9 * len(cohort):
            raise FitError("the hyperparameters did not converge")
        return fit(fitter, spec, *others)

    monkeypatch.setattr(Fitter, "fit", failing)
    training = train(cohort, workers=1, **settings)
    standings = {standing.name: standing for standing in training.leaderboard}
    assert training.model.name == "poisson/linear"
    assert standings["hurdle-negbin/linear"].status.startswith("failed: the hyperparameters")
    assert training.model.validation.cv_mlpd == pytest.approx(standings["poisson/linear"].cv_mlpd)


def test_a_candidate_named_like_the_baseline_does_not_replace_it():
    rng = np.random.default_rng(0)
    team = np.arange(600) % 20
    days = rng.poisson(np.exp(1 + rng.standard_normal(20))[team])
    frame = pd.DataFrame({"id": np.arange(600), "team": team, "days": days})
    training = train(
        frame, response="days", id="id", random={"team": {}}, model="negbin/none", workers=1
    )
    validation = training.model.validation
    assert validation.cv_mlpd - validation.baseline_mlpd > 0.3


@pytest.mark.parametrize(("worse_by", "winner"), [(0.0003, 0), (0.001, 1)])
def test_a_model_that_misplaces_long_absence_does_not_win_a_tie(worse_by, winner):
    scores, tails = np.full((2, 50), -2.0), np.full((2, 50), -0.1)
    tails[0] -= worse_by
    assert choose(scores, tails, 1).argmax() == winner
