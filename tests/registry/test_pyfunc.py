import json
import shutil
import traceback
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from poissa.errors import InputError
from poissa.registry import DEFAULT_URI, Registry

MARKER = "MARKER-31415"


@pytest.fixture(scope="module")
def pyfunc(tmp_path_factory, empty_database, model):
    import mlflow.pyfunc.scoring_server

    uri = f"sqlite:///{shutil.copy(empty_database, tmp_path_factory.mktemp('pyfunc'))}"
    Registry(uri).register(model)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", uri)
        return mlflow.pyfunc.load_model(DEFAULT_URI)


@pytest.fixture
def table(cohort):
    """Whole numbers, gaps, an extra column, a name in capitals and one bad answer."""
    rows = cohort.dropna(subset="age").head(40).astype({"age": int, "sex": object})
    rows.iloc[3, rows.columns.get_loc("sex")] = MARKER
    return rows.assign(note=MARKER).rename(columns={"bmi": "BMI"})


def invoke(pyfunc, body, content_type="application/json"):
    """What `mlflow models serve` does with a request."""
    from mlflow.pyfunc.scoring_server import invocations

    reply = invocations(body, content_type, pyfunc, pyfunc.metadata.get_input_schema())
    return pd.DataFrame(json.loads(reply.response)["predictions"])


def test_the_signature_names_questions_forecasts_and_parameters(pyfunc, model, cohort):
    signature = pyfunc.metadata.signature
    assert signature.inputs.input_names() == ["employee_id", *model.questionnaire.names]
    assert signature.outputs.input_names() == list(model.predict(cohort.head(1)))
    assert "effects" in [parameter.name for parameter in signature.params]
    assert pyfunc.metadata.saved_input_example_info is None


@pytest.mark.parametrize(
    "params", [{}, {"effects": True}, {"pmf": True, "quantiles": [0.25], "thresholds": [5]}]
)
def test_forecasts_are_the_models_own(pyfunc, model, table, params):
    expected = model.predict(table, **params)
    assert table.isna().any().any()
    assert np.count_nonzero(expected["error"] != "") == 1
    pd.testing.assert_frame_equal(pyfunc.predict(table, params=params), expected)


@pytest.mark.parametrize("form", ["dataframe_split", "dataframe_records", "inputs", "instances"])
def test_each_request_format_gives_the_same_forecasts(pyfunc, model, table, form):
    table = table.rename(columns={"BMI": "bmi"})
    records = json.loads(table.to_json(orient="records"))
    data = {
        "dataframe_split": json.loads(table.to_json(orient="split")),
        "inputs": {name: [record[name] for record in records] for name in table},
    }.get(form, records)
    served = invoke(pyfunc, json.dumps({form: data, "params": {"effects": True}}))
    expected = model.predict(table, effects=True).reset_index(drop=True)
    pd.testing.assert_frame_equal(served, expected, atol=1e-9)


def test_csv_keeps_ids_as_text(pyfunc, model, table):
    table["employee_id"] = [f"{number:04}" for number in range(len(table))]
    served = invoke(pyfunc, table.to_csv(index=False), "text/csv")
    pd.testing.assert_frame_equal(served, model.predict(table).reset_index(drop=True), atol=1e-9)


def test_errors_quote_no_rows(pyfunc, table, caplog):
    table["employee_id"] = MARKER
    split = json.loads(table.to_json(orient="split"))
    lacking = json.loads(table.drop(columns="age").to_json(orient="split"))
    calls = [
        lambda: pyfunc.predict(table.drop(columns="age")),
        lambda: pyfunc.predict(table, params={"effects": "yes"}),
        lambda: pyfunc.predict({"sex": [MARKER], "age": [1, 2]}),
        lambda: pyfunc.predict(MARKER),
        lambda: invoke(pyfunc, json.dumps({"dataframe_split": lacking})),
        lambda: invoke(pyfunc, json.dumps({"dataframe_split": split, "params": {"effects": 3}})),
        lambda: invoke(pyfunc, json.dumps({"dataframe_split": split, "params": 3})),
        lambda: invoke(pyfunc, json.dumps({"inputs": {"sex": [MARKER], "age": [1, 2]}})),
        lambda: invoke(pyfunc, json.dumps({"instances": [{"sex": MARKER}, {"age": 1}]})),
        lambda: invoke(pyfunc, json.dumps({"inputs": [MARKER]})),
        lambda: invoke(pyfunc, json.dumps({"dataframe_split": split})[:-1]),
        lambda: invoke(pyfunc, json.dumps({"inputs": {"employee_id": [[MARKER], 1]}})),
    ]
    for number, call in enumerate(calls):
        with pytest.raises(Exception) as raised:
            call()
        assert number > 3 or raised.type is InputError
        shown = "".join(traceback.format_exception(raised.value))
        assert MARKER not in shown + getattr(raised.value, "message", "") + caplog.text, number


def test_other_models_keep_mlflows_own_checks(pyfunc):
    import mlflow
    from mlflow.types import ColSpec, Schema

    schema = Schema([ColSpec("double", "x")])
    with pytest.raises(mlflow.MlflowException, match="missing inputs"):
        mlflow.pyfunc._validate_prediction_input(pd.DataFrame({"y": [1]}), None, schema, None, "x")


def test_no_requirement_asks_an_index_for_poissa(registry, model):
    folder = Path(registry.register(model).files).with_name("model")
    lines = (folder / "requirements.txt").read_text().splitlines()
    assert [line[0] for line in lines if "poissa" in line] == ["#"]
