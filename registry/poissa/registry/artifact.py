"""A version's folder: the model file, and the description that makes it an MLflow pyfunc."""

import json
import platform
import shutil
from importlib.metadata import version
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from mlflow.models import Model as MlflowModel
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

import poissa.model
from poissa.ids import insert_ids
from poissa.model import Model, Request
from poissa.model.forecast import Forecasts

_LIBRARIES = ("holidays", "mlflow", "numpy", "pandas", "pyarrow", "scipy", "threadpoolctl")
_LOADER = Path(__file__).with_name("poissa_pyfunc.py")


def describe_pyfunc(model: Model, model_file: Path, run_id: str) -> None:
    """Write MLmodel, its environments and the code that forecasts beside the model file.

    `mlflow.pyfunc.save_model` would also copy project files from the working folder.
    """
    folder = model_file.parent
    description = MlflowModel(run_id=run_id, artifact_path=folder.name, signature=_signature(model))
    description.add_flavor(
        "python_function",
        loader_module=_LOADER.stem,
        code="code",
        data=model_file.name,
        python_version=platform.python_version(),
        env={"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
    )
    description.save(str(folder / "MLmodel"))
    _write_environments(folder)
    _write_code(folder / "code")


def _write_environments(folder: Path) -> None:
    """None names poissa, or pip would install whatever a public index holds under that name."""
    python = platform.python_version()
    pins = [f"{library}=={version(library)}" for library in _LIBRARIES]
    # The pins are repeated, since MLflow's container takes conda.yaml away from its folder.
    packages = [f"python={python.rpartition('.')[0]}", "pip", {"pip": pins}]
    for name, text in {
        "requirements.txt": "\n".join(pins),
        "python_env.yaml": json.dumps({"python": python, "dependencies": ["-r requirements.txt"]}),
        "conda.yaml": json.dumps({"channels": ["conda-forge"], "dependencies": packages}),
    }.items():
        (folder / name).write_text(f"{text}\n", encoding="utf-8")


def _write_code(folder: Path) -> None:
    """MLflow puts the folder first on the path, so poissa's own modules stay in an archive there.

    Loose, they would mix with those of an installed poissa.
    """
    folder.mkdir()
    shutil.copyfile(_LOADER, folder / _LOADER.name)
    packages = Path(poissa.model.__file__).parent, Path(__file__).parent
    with ZipFile(folder / "poissa.zip", "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.mkdir("poissa")
        sources = [(file, file.parent) for file in packages[0].parent.glob("*.py")]
        sources += [(file, each.parent) for each in packages for file in each.rglob("*.py")]
        for file, root in sorted(sources):
            archive.write(file, "poissa" / file.relative_to(root))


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
