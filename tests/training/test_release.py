"""Two versions do not reveal the person between them."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from benchmarks.two_versions import guesses
from poissa.model import save_model
from poissa.model.privacy import count_people
from poissa.training import Study, fit, train, update
from poissa.training.data.dataset import make_dataset
from poissa.training.release import Release
from poissa.training.report import write_report
from poissa.training.simulate import simulate_cohort

COLUMNS = {"response": "absence_days", "id": "employee_id"}
QUICK = {"workers": 1, "validation": {"method": "holdout"}, **COLUMNS}


@pytest.fixture(scope="module")
def frame():
    return simulate_cohort(480, seed=3)


def released(frame, model="negbin/linear", **settings):
    return train(frame, model=model, **QUICK, **settings).model


def learned(frame, seed=0):
    release = Release.of(make_dataset(frame, Study(**COLUMNS)), seed)
    return set(frame.employee_id.iloc[release.learned.positions])


def test_the_erased_person_is_found_in_exact_fits_and_not_in_releases(frame):
    def picks(make):
        before = make(frame)
        found = [guesses(before, make(frame.drop(person)), frame) for person in range(12)]
        return pd.DataFrame(found).eq(np.arange(12), axis=0).sum()

    exact = picks(lambda rows: fit(rows, model="negbin/linear", **COLUMNS))
    assert exact[["centres", "covariances of answers", "forecasts"]].min() >= 9
    assert picks(released).max() <= 2


def test_the_same_table_and_seed_give_the_same_version(frame, tmp_path):
    def saved(model):
        save_model(model, tmp_path / "model.json")
        return json.loads((tmp_path / "model.json").read_text())

    first = saved(released(frame, "ordinal/interactions"))
    assert first == saved(released(frame.copy(), "ordinal/interactions"))
    assert first != saved(released(frame, "ordinal/interactions", seed=1))


def test_the_crowd_depends_on_every_answer_but_not_on_how_the_file_is_laid_out(frame):
    kept = learned(frame)
    assert len(kept) == 456
    relaid = frame.sample(frac=1, random_state=0).iloc[:, ::-1]
    relaid["sex"] = relaid.sex.map({"female": "woman", "male": "man"})
    assert learned(relaid.astype({"age": "float32"})) == kept
    corrected = frame.assign(age=frame.age + (frame.index == 7))
    everyone = set(frame.employee_id)
    for other in (learned(corrected), learned(frame.drop(7)), learned(frame, seed=1)):
        assert len((everyone - kept) & (everyone - other)) < 6


def test_whole_people_are_set_aside(frame):
    years = pd.concat([frame, frame.assign(age=frame.age + 1)], ignore_index=True)
    release = Release.of(make_dataset(years, Study(**COLUMNS)), 0)
    for rows in (release.learned, release.described):
        assert len(rows) == 2 * count_people(rows.people) < len(years)
    assert set(release.described.positions) < set(release.learned.positions)


def test_an_answer_that_is_learned_from_ten_people_is_described_by_ten(frame):
    rare = frame.assign(transplant=np.where(frame.index < 12, "yes", "no"))
    for seed in range(5):
        release = Release.of(make_dataset(rare, Study(**COLUMNS)), seed)
        assert np.sum(release.described.positions < 12) >= 10


def test_teams_of_ten_still_leave_a_crowd(frame):
    teams = frame.assign(team=[f"team {row // 10}" for row in frame.index])
    for seed in range(5):
        assert len(teams) - len(learned(teams, seed)) == 24
    assert released(teams).predict(teams).mean_days.notna().all()


def test_blurred_covariances_keep_forecasts_and_independent_parts(frame):
    exact = fit(frame, model="hurdle-negbin/linear", **COLUMNS)
    blurred = Release.of(make_dataset(frame, Study(**COLUMNS)), 0).blurred(exact)
    before, after = (model.components[0].covariance for model in (exact, blurred))
    assert np.array_equal(before == 0, after == 0)
    assert not np.isclose(before, after, rtol=1e-4)[before != 0].mean() > 0.01
    assert np.allclose(exact.predict(frame).mean_days, blurred.predict(frame).mean_days, rtol=0.05)


def test_a_report_and_its_figures_ignore_those_set_aside(frame, tmp_path):
    training = train(frame, model="negbin/linear", workers=1, **COLUMNS)
    aside = ~np.isin(training.data.positions, training.release.learned.positions)
    assert training.model.validation.rows == len(frame) - aside.sum() == 456
    altered = replace(training.data, y=np.where(aside, 300, training.data.y))
    pages = [
        write_report(each, tmp_path / name).read_text()
        for name, each in {"a": training, "b": replace(training, data=altered)}.items()
    ]
    assert pages[0] == pages[1]
    assert "Set aside at random" in pages[0]


def test_an_update_is_released_too(frame):
    parent, new = released(frame), simulate_cohort(200, seed=4)
    before = update(parent, new).model
    assert before.validation.rows == 190
    found = [guesses(before, update(parent, new.drop(row)).model, new) for row in range(4)]
    assert sum(each["forecasts"] == row for row, each in enumerate(found)) <= 1
