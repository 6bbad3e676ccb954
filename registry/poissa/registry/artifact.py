"""A version's folder: the model file, and the description that makes it an MLflow pyfunc."""

import json
import platform
from importlib.metadata import version
from pathlib import Path

from mlflow.models import Model as MlflowModel
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from poissa.ids import insert_ids
from poissa.model import Model, Request
from poissa.model.forecast import Forecasts

_LIBRARIES = ("mlflow", "numpy", "pandas", "pyarrow", "scipy")


def describe_pyfunc(model: Model, model_file: Path, run_id: str) -> None:
    """Write MLmodel and its requirements beside the model file.

    `mlflow.pyfunc.save_model` would also copy project files from the working folder.
    """
    folder = model_file.parent
    description = MlflowModel(run_id=run_id, artifact_path=folder.name, signature=_signature(model))
    description.add_flavor(
        "python_function",
        loader_module="poissa.registry.pyfunc",
        data=model_file.name,
        python_version=platform.python_version(),
        env={"virtualenv": "python_env.yaml"},
    )
    description.save(str(folder / "MLmodel"))
    # Naming poissa would have pip install whatever a public index holds under that name.
    lines = [f"# Also poissa {version('poissa')}, from wherever you installed it."]
    lines += [f"{library}=={version(library)}" for library in _LIBRARIES]
    (folder / "requirements.txt").write_text("\n".join(lines) + "\n")
    environment = {"python": platform.python_version(), "dependencies": ["-r requirements.txt"]}
    (folder / "python_env.yaml").write_text(json.dumps(environment))


def _signature(model: Model) -> ModelSignature:
    """The pyfunc's inputs, outputs and parameters.

    Answers are untyped: MLflow's casts would refuse a whole table for one cell, and quote it.
    """
    questionnaire = model.questionnaire
    id_column = questionnaire.id_column
    ids = [ColSpec("string", id_column, required=False)] if id_column else []
    anything = AnyType()  # type: ignore[no-untyped-call]
    inputs = [ColSpec(anything, q.name, required=False) for q in questionnaire.inputs]
    table = Forecasts(questionnaire, model.reader.read_records([]), Request()).to_frame()
    if id_column:
        insert_ids(table, id_column, "")
    outputs = [
        ColSpec(
            "double" if column.dtype.kind == "f" else "string",
            str(name),
            required=not (ids and position == 0),
        )
        for position, (name, column) in enumerate(table.items())
    ]
    parameters = [
        ParamSpec("effects", "boolean", False),
        ParamSpec("pmf", "boolean", False),
        ParamSpec("quantiles", "double", list(Request.quantiles), (-1,)),
        ParamSpec("thresholds", "long", list(Request.thresholds), (-1,)),
    ]
    return ModelSignature(Schema([*ids, *inputs]), Schema([*outputs]), ParamSchema(parameters))
