"""A training run in MLflow: a parent, and a child for each candidate.

Runs are made through the client, which unlike `mlflow.start_run` adds no user name, source path
or git data, and which leaves the caller's own active run alone.
"""

import math
import os
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunInfo

from poissa.registry.records import RunRecord
from poissa.registry.store import ignoring

REPORT_FOLDER = "report"
_PARAMETER_LENGTH = 6000


@contextmanager
def logged_run(
    client: MlflowClient, experiment: str, title: str, record: RunRecord
) -> Iterator[RunInfo]:
    """Log `record` as a run, which is marked finished, failed or killed when the block ends."""
    run = client.create_run(experiment, run_name=title).info
    try:
        _log_record(client, experiment, run.run_id, record)
        yield run
    except BaseException as error:
        with suppress(Exception):  # the store may be what failed
            status = "FAILED" if isinstance(error, Exception) else "KILLED"
            client.set_terminated(run.run_id, status)
        raise
    client.set_terminated(run.run_id)


def _log_record(client: MlflowClient, experiment: str, run_id: str, record: RunRecord) -> None:
    parameters = {**record.parameters, "data_fingerprint": record.fingerprint or None}
    client.log_batch(run_id, _metrics(record.metrics), _parameters(parameters), synchronous=True)
    for candidate in record.candidates:
        tags = {"mlflow.parentRunId": run_id, "status": candidate.status}
        child = client.create_run(experiment, tags=tags, run_name=candidate.name).info.run_id
        name = _parameters({"model": candidate.name})
        client.log_batch(child, _metrics(candidate.metrics), name, synchronous=True)
        client.set_terminated(child, "FINISHED" if candidate.status == "ok" else "FAILED")
    if record.report_folder:
        client.log_artifacts(run_id, str(record.report_folder), REPORT_FOLDER)
    if launcher := os.environ.get("MLFLOW_RUN_ID"):
        # `mlflow run` has a run of its own, in an experiment whose artifacts may lie anywhere.
        with ignoring("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            client.set_tag(launcher, "training_run_id", run_id)


def _metrics(values: Mapping[str, float | None]) -> list[Metric]:
    """The finite values as MLflow metrics. It would store infinity as 1.8e308."""
    now = int(1000 * time.time())
    return [
        Metric(_key(name), float(value), now, 0)
        for name, value in values.items()
        if value is not None and math.isfinite(value)
    ]


def _parameters(values: Mapping[str, object]) -> list[Param]:
    """The values as MLflow parameters. A long one continues in NAME.2, NAME.3, ..."""
    parameters = []
    for name, value in values.items():
        text = "" if value is None else str(value)
        for part, start in enumerate(range(0, len(text), _PARAMETER_LENGTH), 1):
            key = _key(name) + (f".{part}" if part > 1 else "")
            parameters.append(Param(key, text[start : start + _PARAMETER_LENGTH]))
    return parameters


def _key(name: str) -> str:
    return re.sub(r"[^\w .-]|^\.+", "_", name)[:240]
