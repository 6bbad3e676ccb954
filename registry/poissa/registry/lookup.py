"""Asking the store for a model or a version, and telling "there is none" from a failure.

Servers withdraw a model that is gone, so only an answer that names what was asked for counts.
MLflow's client takes an empty reply, or any JSON object, for an entity with blank fields.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from poissa.registry.names import DEFAULT_NAME, ModelVersion, NotRegisteredError

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion as StoredVersion
    from mlflow.entities.model_registry import RegisteredModel

_MISSING = "RESOURCE_DOES_NOT_EXIST"
_PAGE_SIZE = 1000


class ForeignReplyError(Exception):
    """Something answered in MLflow's place, such as a gateway."""


def find_model(client: "MlflowClient", name: str, location: str) -> "RegisteredModel":
    from mlflow.exceptions import MlflowException

    try:
        model = client.get_registered_model(name)
    except MlflowException as error:
        if error.error_code == _MISSING and name in error.message:
            raise NotRegisteredError(
                f"the registry at {location} has no model named {name}"
            ) from None
        raise
    if model.name != name:
        raise ForeignReplyError
    return model


def find_version(
    client: "MlflowClient", name: str, wanted: str | int, location: str
) -> "StoredVersion":
    """The version that has this alias or number."""
    from mlflow.exceptions import MlflowException

    get: Callable[[str, str], StoredVersion]
    if isinstance(wanted, int):
        get, absent = client.get_model_version, {_MISSING}
        complaint = f"the registry at {location} has no {ModelVersion(name, wanted)}"
    else:
        get, absent = client.get_model_version_by_alias, {_MISSING, "INVALID_PARAMETER_VALUE"}
        listing = "poissa models" + f" --name {name}" * (name != DEFAULT_NAME)
        complaint = f"no version of {name} has the alias {wanted}; see `{listing}`"
    try:
        stored = get(name, str(wanted))
    except MlflowException as error:
        if error.error_code in (*absent, "PERMISSION_DENIED"):
            # Under basic auth, the versions of a deleted model answer 403, and the model 404.
            find_model(client, name, location)
        if error.error_code in absent and str(wanted) in error.message:
            raise NotRegisteredError(complaint) from None
        raise
    if stored.name != name:
        raise ForeignReplyError
    if wanted == "latest":  # MLflow's word for the newest version, which has passed no check
        raise NotRegisteredError(complaint)
    return stored


def all_versions(client: "MlflowClient", name: str) -> list["StoredVersion"]:
    """A model's versions, oldest first."""
    page = client.search_model_versions(f"name = '{name}'", max_results=_PAGE_SIZE)
    found = list(page)
    while page.token:
        page = client.search_model_versions(f"name = '{name}'", _PAGE_SIZE, page_token=page.token)
        found += page
    return sorted(found, key=lambda stored: int(stored.version))
