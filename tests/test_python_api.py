"""What Python callers meet: examples, reprs, summaries and errors for wrong types."""

import dataclasses
import doctest
import inspect
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from poissa.client import Client
from poissa.errors import InputError
from poissa.invitations import invite
from poissa.model import Model, Request, load_model, save_model
from poissa.model.person_risk import explain_person
from poissa.model.stored import TAG_OF_CLASS
from poissa.model.team import SmallTeamError, forecast_team
from poissa.model.unit_forecasts import forecast_units
from poissa.registry import Registry
from poissa.tables import read_chunks, read_table, write_table
from poissa.training import AbsenceRegressor, Study, Training, fit, train, update
from poissa.training.absence_register import prepare_table, simulate_register, simulate_workforce
from poissa.training.analysis.curves import Curve
from poissa.training.dirichlet.clustering import cluster
from poissa.training.evaluation import evaluate
from poissa.training.glm import fit_glms
from poissa.training.report import (
    write_evaluation,
    write_person_page,
    write_report,
    write_unit_page,
)
from poissa.training.simulate import simulate_cohort
from poissa.training.study import read_study
from tests.server.harness import answers_of, worker

MARKUP = "<script>x"
SETTINGS = {"response": "absence_days", "id": "employee_id"}
DOCUMENTED = [
    *(fit, train, update),
    *(Model.predict, Model.predict_team, Model.summary, Model.estimates_frame, save_model),
    *(AbsenceRegressor, Training.leaderboard_frame, simulate_cohort, fit_glms, evaluate),
    *(write_report, write_evaluation, Registry.register, Client.predict, Client.predict_group),
    *(invite, forecast_units, write_unit_page, explain_person, write_person_page),
    *(prepare_table, simulate_workforce, read_study, read_table, read_chunks, write_table),
    *(cluster, load_model, Client.stream, Registry.promote),
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def training(cohort):
    table = cohort[["employee_id", "absence_days", "sex", "deps_score"]]
    study = Study(**SETTINGS, models=("negbin/linear",))
    return train(table.rename(columns={"sex": MARKUP}), study, workers=1)


@pytest.fixture(scope="module")
def client(model, tmp_path_factory):
    with (
        worker(model, tmp_path_factory.mktemp("server")) as server,
        Client(server.address) as client,
    ):
        yield client


@pytest.mark.parametrize("call", DOCUMENTED, ids=lambda call: call.__qualname__)
def test_a_call_documents_its_parameters_and_its_example_runs(
    call, cohort, model, training, client
):
    for parameter in set(inspect.signature(call).parameters) - {"self"}:
        assert f"{parameter}: " in call.__doc__ or f"`{parameter}`" in call.__doc__
    names = globals() | {
        "frame": cohort,
        "model": model,
        "training": training,
        "client": client,
        "Path": Path,
    }
    example = doctest.DocTestParser().get_doctest(call.__doc__, names, call.__name__, None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert outcome.attempted and not outcome.failed


def reachable(value, seen):
    """poissa's objects within a value, through attributes and containers."""
    if id(value) in seen:
        return
    seen[id(value)] = value
    children = list(value.values()) if isinstance(value, dict) else []
    children += value if isinstance(value, tuple | list) else []
    if type(value).__module__.startswith("poissa."):
        yield value
        children += getattr(value, "__dict__", {}).values()
    for child in children:
        yield from reachable(child, seen)


def test_no_repr_shows_rows(cohort, model, training, client):
    people = cohort[:60].assign(questionnaire_date="2024-01-01")
    people = people.rename(columns={"employee_id": "id"})
    spells = simulate_register(people).drop(columns="type")
    answers = model.reader.read_table(cohort)
    clustering = Study(
        **SETTINGS, predictors=("age",), fitting={"dp": {"sweeps": 20, "doublings": 0, "chains": 2}}
    )
    results = [
        training,
        answers,
        model.forecast(answers, Request()),
        model.predict_team(cohort),
        evaluate(model, cohort),
        fit_glms(cohort, families=["poisson"], **SETTINGS),
        cluster(cohort[:60], clustering),
        prepare_table(people.drop(columns="absence_days"), spells),
    ]
    found = [each for each in reachable(results, {}) if not stored_or_aggregate(each)]
    assert {"Dataset", "HeldOut", "Answers", "Clustering", "Prepared"} <= {
        type(each).__name__ for each in found
    }
    for each in found:
        assert not re.search(r"array\(|rows x \d+ columns|S\d{6}", repr(each)), type(each)
        if dataclasses.is_dataclass(each):
            for value in vars(each).values():
                if isinstance(value, pd.DataFrame | pd.Series | np.ndarray):
                    assert repr(value) not in repr(each), type(each)

    (streamed,) = client.stream(answers_of(cohort[:1]), effects=True)
    assert repr(streamed) == "Streamed(model_version=1, forecast=<Forecast>, error=None)"
    assert repr(answers).startswith("Answers(codes=<ndarray of 400×23>, ")
    assert repr(training) == (
        "Training(Model('negbin/linear', response='absence_days', predictors=2), "
        "rows=400, candidates=2)"
    )


def stored_or_aggregate(value):
    """Parts of a model file, and response curves: their arrays describe no one person."""
    return type(value) in TAG_OF_CLASS or isinstance(value, Curve)


def test_frames_hold_the_leaderboard_and_estimates(training):
    board = training.leaderboard_frame()
    assert board.iloc[0].to_dict() == dataclasses.asdict(training.leaderboard[0])
    assert list(training.leaderboard_frame(loo=True).columns) == list(board.columns)
    estimates = training.model.estimates_frame().set_index("name")["mean"]
    assert estimates.to_dict() == {each.name: each.mean for each in training.model.estimates}
    assert replace(training.model, estimates=()).estimates_frame().empty


def test_summaries_keep_names_as_text(training):
    model = replace(training.model, name=MARKUP + "\x1b[2J")
    summary = model.summary()
    assert f"Predictors: {MARKUP}, deps_score" in summary
    assert f"MLPD {model.validation.cv_mlpd:.3f}" in repr(summary)
    assert "\x1b" not in summary
    for shown in (summary, model, replace(training, model=model)):
        assert "&lt;script&gt;x" in shown._repr_html_()
        assert MARKUP not in shown._repr_html_()


def test_predict_team(cohort, model):
    team = cohort[:30]
    found = model.predict_team(team, quantiles=[0.8], thresholds=[5])
    answers = model.reader.read_table(team)
    assert found == forecast_team(model, answers, quantiles=[0.8], thresholds=[5])
    assert found.mean_days == pytest.approx(model.predict(team)["mean_days"].sum())
    with pytest.raises(SmallTeamError):
        model.predict_team(team[:9])
    with pytest.raises(InputError, match="same id"):
        model.predict_team(pd.concat([team, team[:1]]))
    with pytest.raises(InputError, match="continuous"):
        fit(cohort, model="gaussian/none", **SETTINGS).predict_team(team)


def test_a_wrong_type_is_named_and_not_quoted(cohort, model, client):
    wrong, study = {"age": [27182]}, Study(**SETTINGS)
    for name, call in [
        ("frame", lambda: model.predict(wrong)),
        ("frame", lambda: model.predict_team(wrong)),
        ("frame", lambda: client.predict(wrong)),
        ("frame", lambda: client.predict_group(wrong)),
        ("frame", lambda: evaluate(model, wrong)),
        ("model", lambda: evaluate(wrong, cohort)),
        ("against", lambda: evaluate(model, cohort, against=wrong)),
        ("frame", lambda: fit_glms(wrong, study)),
        ("study", lambda: fit_glms(cohort, wrong)),
        ("frame", lambda: cluster(wrong, study)),
        ("study", lambda: cluster(cohort, wrong)),
        ("model", lambda: save_model(wrong, "model.json")),
        ("model", lambda: Registry().register(wrong)),
        ("training", lambda: write_report(wrong, "report")),
        ("found", lambda: write_evaluation(wrong, "report", "name")),
        ("frame", lambda: write_table(wrong, "table.csv")),
        ("questionnaire", lambda: prepare_table(wrong, cohort)),
        ("spells", lambda: prepare_table(cohort, wrong)),
        ("employment", lambda: prepare_table(cohort, cohort, employment=wrong)),
        ("people", lambda: simulate_register(wrong)),
    ]:
        with pytest.raises(InputError, match=f"^{name}: expected [^0-9]*, got dict$"):
            call()


def test_an_index_of_ids_named_row_is_not_quoted(cohort):
    table = cohort.set_index("employee_id").rename_axis("row")
    table.iloc[2, table.columns.get_loc("absence_days")] = -1
    with pytest.raises(InputError, match=r"^row 3, absence_days: days cannot be negative$"):
        fit(table, response="absence_days")
