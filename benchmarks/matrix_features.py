"""How each feature is reached: as a command, and as a call through each other interface."""

import time
from datetime import date
from functools import partial
from typing import NamedTuple

from benchmarks.common import COLUMNS
from benchmarks.matrix_inputs import AS_OF
from benchmarks.usage import store_in, timed
from poissa.client import Client
from poissa.model.history.features import HISTORY_COLUMNS
from poissa.model.person_risk import explain_person
from poissa.model.unit_forecasts import forecast_units
from poissa.registry import DEFAULT_NAME, DEFAULT_URI, Registry
from poissa.tables import read_table
from poissa.training import Study, fit, train, update
from poissa.training.absence_register import Rules, prepare_table
from poissa.training.checking.table import check_table
from poissa.training.evaluation import evaluate
from poissa.training.glm import fit_glms

INTERFACES = ("python", "cli", "grpc", "pyfunc")
REGISTER_MODEL = "register"
_ONE_ROW_CALLS = 200


class Feature(NamedTuple):
    command: str | None
    calls: tuple[str, ...] = ("python",)
    needs: str = "model"  # or another of what `matrix.py` makes ready

    @property
    def interfaces(self):
        return [i for i in INTERFACES if i in self.calls or (i == "cli" and self.command)]


_NAMED, _OUT = "table.csv --response absence_days --id person_id", "--out forecasts.csv"
_STAFF = "prepare --spells staff-spells.csv --employment staff.csv --questionnaire survey.csv"
_EVERY_CALL = "python", "grpc", "pyfunc"
FEATURES = {
    "check": Feature(f"check {_NAMED}", needs="table"),
    "prepare": Feature(
        "prepare --spells spells.csv --questionnaire answers.csv --out prepared.csv "
        "--sickness-type sickness --unlisted zero",
        needs="spells",
    ),
    "every-year": Feature(f"{_STAFF} --every-year --out years.csv", needs="staff"),
    "as-of": Feature(f"{_STAFF} --as-of {AS_OF} --out today.csv", needs="staff"),
    "glm": Feature(f"glm {_NAMED}", needs="table"),
    "fit": Feature(None, needs="table"),
    "train": Feature(f"train {_NAMED}", needs="table"),
    "max-questions": Feature(f"train {_NAMED} --max-questions 4 --name short", (), "table"),
    "update": Feature("update new.csv"),
    "evaluate": Feature("evaluate new.csv"),
    "evaluation-page": Feature("evaluate new.csv --invite 8% --by team --out evaluation", ()),
    "one-row": Feature(f"predict one.csv {_OUT}", _EVERY_CALL),
    "one-row-effects": Feature(f"predict one.csv --effects {_OUT}", _EVERY_CALL),
    "predict": Feature(f"predict table.csv {_OUT}", _EVERY_CALL),
    "effects": Feature(f"predict table.csv --effects {_OUT}", _EVERY_CALL),
    "spells": Feature(None, ("grpc",), "register model"),
    "invite": Feature(f"predict table.csv --invite 8% {_OUT}", ()),
    "explain": Feature("explain new.csv --person 7 --out person.html"),
    "team": Feature(f"predict new.csv --by team {_OUT}", ("python", "grpc")),
    "employer-page": Feature(f"predict new.csv --by team --report employer {_OUT}"),
}


def forecaster(interface, folder, address):
    """A function of a table and `effects` that asks the folder's champion, or the server."""
    if interface == "grpc":
        return _client(address).predict
    if interface == "python":
        return _champion(folder).predict
    import mlflow.pyfunc

    mlflow.set_tracking_uri(store_in(folder))
    pyfunc = mlflow.pyfunc.load_model(DEFAULT_URI)
    return lambda frame, **params: pyfunc.predict(frame, params=params)


def _client(address, model=DEFAULT_NAME):
    return Client(address, model=model)


def _champion(folder):
    return Registry(store_in(folder)).load()[0]


def ready_call(feature, interface, folder, address):
    """The call, with its tables read, its model loaded and a first forecast made."""

    def read(*names):
        return [read_table(folder / f"{name}.csv") for name in names]

    if feature == "prepare":
        rules = Rules(sickness_types=("sickness",), unlisted="zero")
        return partial(prepare_table, *read("answers", "spells"), rules=rules)
    if feature in ("every-year", "as-of"):
        as_of = date.fromisoformat(AS_OF) if feature == "as-of" else None
        rules = Rules(every_year=not as_of, as_of=as_of)
        *tables, staff = read("survey", "staff-spells", "staff")
        return partial(prepare_table, *tables, employment=staff, rules=rules)
    if feature == "spells":
        today, spells = read("today", "staff-spells")
        today = today.drop(columns=list(HISTORY_COLUMNS), errors="ignore")
        predict = _client(address, REGISTER_MODEL).predict
        predict(today[:10], spells=spells[:10])
        return partial(predict, today, spells=spells)
    if feature.endswith(("one-row", "predict", "effects")):
        predict = partial(forecaster(interface, folder, address), effects="effects" in feature)
        (table,) = read("one" if feature.startswith("one-row") else "table")
        predict(table[:10])
        return partial(predict, table)
    if FEATURES[feature].needs == "table":
        table, study = *read("table"), Study(**COLUMNS)
        return {
            "check": partial(check_table, table, study),
            "glm": partial(fit_glms, table, study),
            "fit": partial(fit, table, model="hurdle-negbin/matern52", study=study),
            "train": partial(train, table, study, workers=1),
        }[feature]
    model, new = _champion(folder), *read("new")
    if feature == "team":
        teams = [members for _, members in new.groupby("team")]
        forecast = _client(address).predict_group if interface == "grpc" else model.predict_team
        forecast(teams[0])
        return lambda: [forecast(members) for members in teams]
    model.predict(new[:10])
    return {
        "update": partial(update, model, new),
        "evaluate": partial(evaluate, model, new),
        "explain": partial(explain_person, model, new, 7),
        "employer-page": partial(forecast_units, model, new, "team"),
    }[feature]


def calls_of(feature):
    """How many calls a cell averages over."""
    return _ONE_ROW_CALLS if feature.startswith("one-row") else 1


def time_calls(feature, *cell):
    """CPU and wall seconds, of all the cell's calls."""
    call = ready_call(feature, *cell)
    started = time.perf_counter()
    cpu = timed(lambda: [call() for _ in range(calls_of(feature))])[1]
    return cpu, time.perf_counter() - started
