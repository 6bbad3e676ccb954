"""All that touches MLflow: log, register, promote, resolve and load.

Importing this package is cheap: MLflow and the model code are imported when first needed.
"""

from poissa.registry.names import (
    CHALLENGER,
    CHAMPION,
    DEFAULT_NAME,
    DEFAULT_URI,
    ModelVersion,
    NotRegisteredError,
    RegistryError,
    UnavailableError,
)
from poissa.registry.records import Candidate, Promotion, Registration, RunRecord, VersionInfo
from poissa.registry.registry import Registry
from poissa.registry.settings import configure_mlflow

configure_mlflow()

__all__ = [
    "CHALLENGER",
    "CHAMPION",
    "DEFAULT_NAME",
    "DEFAULT_URI",
    "Candidate",
    "ModelVersion",
    "NotRegisteredError",
    "Promotion",
    "Registration",
    "Registry",
    "RegistryError",
    "RunRecord",
    "UnavailableError",
    "VersionInfo",
]
