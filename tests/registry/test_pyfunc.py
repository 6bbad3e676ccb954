import ast
import json
import shutil
import subprocess
import sys
import sysconfig
import traceback
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
import yaml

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


# With -S, site-packages is a plain folder, whose .pth files do not add an editable poissa.
WITHOUT_POISSA = """
import sys
sys.path.append(sys.argv[1])
import mlflow.pyfunc, pandas
model = mlflow.pyfunc.load_model(sys.argv[2])
model.predict(pandas.read_parquet("in.parquet"), {"effects": True}).to_parquet("out.parquet")
assert "poissa.zip" in sys.modules["poissa.model"].__file__
"""


def test_a_version_forecasts_where_poissa_is_not_installed(registry, model, cohort, tmp_path):
    folder = shutil.copytree(
        Path(registry.register(model).files).with_name("model"), tmp_path / "m"
    )
    cohort.head().to_parquet("in.parquet")
    libraries = sysconfig.get_path("purelib")
    subprocess.run([sys.executable, "-IS", "-c", WITHOUT_POISSA, libraries, folder], check=True)
    expected = model.predict(cohort.head(), effects=True)
    pd.testing.assert_frame_equal(pd.read_parquet("out.parquet"), expected)


def test_the_environments_name_what_the_code_imports_and_never_poissa(registry, model):
    folder = Path(registry.register(model).files).with_name("model")
    pins = (folder / "requirements.txt").read_text().split()
    assert yaml.safe_load((folder / "conda.yaml").read_text())["dependencies"][-1] == {"pip": pins}
    with ZipFile(folder / "code/poissa.zip") as archive:
        nodes = [n for name in archive.namelist() for n in ast.walk(ast.parse(archive.read(name)))]
    modules = [node.module for node in nodes if isinstance(node, ast.ImportFrom)]
    modules += [name.name for node in nodes if isinstance(node, ast.Import) for name in node.names]
    imported = {module.partition(".")[0] for module in modules} - sys.stdlib_module_names
    # SQLAlchemy comes with MLflow.
    assert {pin.partition("==")[0] for pin in pins} == imported - {"poissa", "sqlalchemy"}
