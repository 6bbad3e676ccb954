"""The model file: versioned JSON that holds data only and names no code."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from poissa.errors import PoissaError
from poissa.model.model import Model, require_model
from poissa.model.stored import CLASS_OF_TAG, TAG_OF_CLASS

FORMAT = "poissa-model"
FORMAT_VERSION = 2  # format 1 lacks only tags, and fields that have defaults
_SIGNS_OF_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)


class ModelFileError(PoissaError):
    """A model file that is damaged or from a later release."""


def save_model(model: Model, path: Path | str) -> None:
    """Write `model` to the file `path`, as JSON.

    Example:
        >>> save_model(model, "model.json")
        >>> load_model("model.json").name
        'hurdle-negbin/matern52'
    """
    require_model(model)
    document = {"format": FORMAT, "version": FORMAT_VERSION, "model": model}
    text = json.dumps(document, default=_to_json, allow_nan=False, separators=(",", ":"))
    Path(path).write_text(text, encoding="utf-8")


def load_model(path: Path | str) -> Model:
    """Read the file `path` that `save_model` wrote, and check that its model can forecast.

    Example:
        >>> save_model(model, "model.json")
        >>> load_model("model.json").name == model.name
        True
    """
    try:
        document = json.loads(Path(path).read_bytes())
        if document["format"] != FORMAT:
            raise ValueError(FORMAT)
        if document["version"] > FORMAT_VERSION:
            raise ModelFileError(
                f"the model file has format {document['version']} and this release reads up to "
                f"{FORMAT_VERSION}; upgrade poissa"
            )
        model: Model = _from_json(document["model"])
        model.check()
    except (*_SIGNS_OF_DAMAGE, OSError, MemoryError, RecursionError) as error:
        raise ModelFileError("the model file is missing, damaged or not from poissa") from error
    return model


def _to_json(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        kind = "float64" if value.dtype.kind == "f" else "int64"
        # One value stands for all: a posterior draw's covariance is a large matrix of zeros.
        values = value.ravel().tolist() if value.any() else 0
        return {"type": kind, "shape": value.shape, "values": values}
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {"type": TAG_OF_CLASS[type(value)], **fields}


def _from_json(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_from_json(item) for item in value)
    if not isinstance(value, dict):
        return value
    tag = value.pop("type")
    if tag in ("float64", "int64"):
        if value["values"] == 0:
            return np.zeros(value["shape"], dtype=tag)
        return np.array(value["values"], dtype=tag).reshape(value["shape"])
    return CLASS_OF_TAG[tag](**{name: _from_json(item) for name, item in value.items()})
