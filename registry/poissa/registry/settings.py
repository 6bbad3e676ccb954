"""MLflow's defaults that do not suit health data or a command line."""

import os
import sys

_UNLESS_SET = {
    # MLflow's own retries keep a caller waiting four minutes for a server that is down.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "10",
    # Its links to each run would spoil the one JSON object on standard output.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}


def configure_mlflow() -> None:
    for name, value in _UNLESS_SET.items():
        os.environ.setdefault(name, value)
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    # Telemetry starts at import. If that has happened, this makes it read the setting again.
    if restart := getattr(sys.modules.get("mlflow.telemetry"), "set_telemetry_client", None):
        restart()
