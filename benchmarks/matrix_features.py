"""How each feature is reached: as a command, and as a call through each other interface."""

import time
from functools import partial

from benchmarks.common import COLUMNS
from benchmarks.usage import store_in, timed
from poissa.client import Client
from poissa.model.team import forecast_team
from poissa.registry import DEFAULT_URI, Registry
from poissa.tables import read_table
from poissa.training import Study, fit, train
from poissa.training.absence_register import Rules, prepare_table
from poissa.training.checking.table import check_table
from poissa.training.evaluation import evaluate
from poissa.training.glm import fit_glms

INTERFACES = ("python", "cli", "grpc", "pyfunc")
FEATURES = {
    "check": INTERFACES[:2],
    "prepare": INTERFACES[:2],
    "glm": INTERFACES[:2],
    "fit": INTERFACES[:1],
    "train": INTERFACES[:2],
    "evaluate": INTERFACES[:2],
    "predict": INTERFACES,
    "effects": INTERFACES,
    "team": INTERFACES[:3],
}
NEED_MODEL = {"evaluate", "predict", "effects", "team"}
_NAMED = "table.csv --response absence_days --id person_id"
COMMANDS = {
    "check": f"check {_NAMED}",
    "prepare": "prepare --spells spells.csv --questionnaire answers.csv --out prepared.csv "
    "--sickness-type sickness --unlisted zero",
    "glm": f"glm {_NAMED}",
    "train": f"train {_NAMED}",
    "evaluate": "evaluate table.csv",
    "predict": "predict table.csv --out forecasts.csv",
    "effects": "predict table.csv --effects --out forecasts.csv",
    "team": "predict teams.csv --by team --out forecasts.csv",
}


def forecaster(interface, folder, address):
    """A function of a table and `effects` that asks the folder's champion, or the server."""
    if interface == "grpc":
        return Client(address).predict
    if interface == "python":
        return _champion(folder).predict
    import mlflow.pyfunc

    mlflow.set_tracking_uri(store_in(folder))
    pyfunc = mlflow.pyfunc.load_model(DEFAULT_URI)
    return lambda frame, **params: pyfunc.predict(frame, params=params)


def _champion(folder):
    return Registry(store_in(folder)).load()[0]


def ready_call(feature, interface, folder, address):
    """The call, with its table read, its model loaded and a first forecast made."""
    if feature == "prepare":
        tables = [read_table(folder / name) for name in ("answers.csv", "spells.csv")]
        rules = Rules(sickness_types=("sickness",), unlisted="zero")
        return partial(prepare_table, *tables, rules=rules)
    if feature == "team":
        return _ready_teams(interface, folder, address)
    table, study = read_table(folder / "table.csv"), Study(**COLUMNS)
    if feature in ("predict", "effects"):
        predict = partial(forecaster(interface, folder, address), effects=feature == "effects")
        predict(table[:10])
        return partial(predict, table)
    if feature == "evaluate":
        return partial(evaluate, _champion(folder), table)
    return {
        "check": partial(check_table, table, study),
        "glm": partial(fit_glms, table, study),
        "fit": partial(fit, table, model="hurdle-negbin/matern52", study=study),
        "train": partial(train, table, study, workers=1),
    }[feature]


def _ready_teams(interface, folder, address):
    teams = [members for _, members in read_table(folder / "teams.csv").groupby("team")]
    model = _champion(folder)

    def in_process(members):
        return forecast_team(model, model.reader.read_table(members))

    forecast = Client(address).predict_group if interface == "grpc" else in_process
    forecast(teams[0])
    return lambda: [forecast(members) for members in teams]


def time_call(*cell):
    """CPU and wall seconds."""
    call = ready_call(*cell)
    started = time.perf_counter()
    return timed(call)[1], time.perf_counter() - started
