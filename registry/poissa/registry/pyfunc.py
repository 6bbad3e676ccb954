"""What `mlflow.pyfunc.load_model` and `mlflow models serve` run for a registered version."""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import BAD_REQUEST
from mlflow.pyfunc import _validate_prediction_input as _validate_for_mlflow

from poissa.errors import InputError
from poissa.model import Model, load_model


class Forecaster:
    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, data: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        return self.model.predict(_as_table(data), **(params or {}))

    def get_raw_model(self) -> Model:
        return self.model


def _load_pyfunc(path: str) -> Forecaster:
    mlflow.pyfunc._validate_prediction_input = _validate  # type: ignore[attr-defined]
    if server := sys.modules.get("mlflow.pyfunc.scoring_server"):
        vars(server)["_decode_json_input"] = partial(_decode_json, server._decode_json_input)
    return Forecaster(load_model(path))


def _decode_json(decode: Callable[[Any], Any], body: Any) -> Any:
    """Decode a request. The scoring server's error would repeat a malformed one whole."""
    try:
        return decode(body)
    except MlflowException:
        raise MlflowException("the request is not a valid JSON object", BAD_REQUEST) from None


def _validate(
    data: Any, params: Any, input_schema: Any, params_schema: Any, flavor: str | None = None
) -> Any:
    """MLflow's check of a call, for poissa's models; any other model's goes through unchanged.

    MLflow quotes the rows in every error of its own, even one about `params`, and drops columns
    whose names differ in letter case. The questionnaire checks the table instead.
    """
    if flavor not in ("poissa_pyfunc", __name__):  # versions from release 0.1.0 name this module
        return _validate_for_mlflow(data, params, input_schema, params_schema, flavor)
    try:
        return _validate_for_mlflow(data, params, None, params_schema, flavor)
    except MlflowException:
        raise InputError(
            "params: effects and pmf are true or false, quantiles is a list of fractions, "
            "and thresholds is a list of whole days"
        ) from None


def _as_table(data: Any) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    try:
        if isinstance(data, dict) and not any(map(pd.api.types.is_list_like, data.values())):
            return pd.DataFrame([data])
        return pd.DataFrame(data)
    except (ValueError, TypeError):
        raise InputError("expected a table: a DataFrame, records or equally long columns") from None
