"""An id column with the name of a forecast column, through every interface."""

import mlflow.pyfunc
import pandas as pd
import pytest

from poissa.client import Client
from poissa.registry import DEFAULT_URI, Registry
from poissa.training import fit
from tests.cli.test_main import run
from tests.server.harness import worker


@pytest.mark.parametrize("name", ["missing", "error", "p_ge_10"])
def test_the_ids_get_a_suffix_and_the_forecast_keeps_its_name(name, cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    table = cohort[["employee_id", "absence_days", "age"]].rename(columns={"employee_id": name})
    model = fit(table, model="negbin/linear", response="absence_days", id=name)
    expected = model.predict(table.drop(columns=name))
    expected.insert(0, f"{name}_id", table[name])
    Registry().register(model)
    pyfunc = mlflow.pyfunc.load_model(DEFAULT_URI)
    assert pyfunc.metadata.get_output_schema().input_names() == list(expected.columns)

    table.to_csv("in.csv", index=False)
    with worker(model, tmp_path) as server, Client(server.address) as client:
        found = [each.predict(table) for each in (model, client, pyfunc)]
        for flags in ([], ["--server", server.address], ["--id", name.upper()]):
            assert run("predict", "in.csv", "--out", "out.parquet", *flags) == 0
            found.append(pd.read_parquet("out.parquet"))
    for each in found:
        pd.testing.assert_frame_equal(each, expected)
