import getpass
import json
import math
import nturl2path
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd
import psutil
import pytest

from poissa.model import ModelFileError
from poissa.model.summary import Validation
from poissa.registry import Candidate, ModelVersion, Registry, RegistryError, RunRecord, local
from poissa.registry import registry as registry_module
from poissa.training import fit

NAME = "sickness-absence"


def aliases(registry):
    return {alias: info.version for info in registry.versions() for alias in info.aliases}


def client_of(registry):
    with registry._store.open() as client:
        return client


def model_file(registration):
    return Path(registration.files).with_name("model") / "model.json"


@pytest.fixture
def narrower(model):
    age, *others = model.questionnaire.questions
    questions = (replace(age, allowed=(18, 60)), *others)
    return replace(model, questionnaire=replace(model.questionnaire, questions=questions))


def test_first_version_is_champion_and_later_ones_challenge(registry, model, cohort):
    placed = [registry.register(model).alias for _ in range(3)]
    assert placed == ["champion", "challenger", "challenger"]
    assert aliases(registry) == {"champion": 1, "challenger": 3}
    assert registry.resolve(f"models:/{NAME}@challenger") == ModelVersion(NAME, 3)
    loaded, version = registry.load(f"models:/{NAME}/2")
    assert version == ModelVersion(NAME, 2)
    pd.testing.assert_frame_equal(loaded.predict(cohort), model.predict(cohort))


def test_rollback_walks_back_through_the_champions(registry, model):
    for _ in range(4):
        registry.register(model)
    for version in (4, 2, 2, 1, 3):
        registry.promote(version)
    assert aliases(registry) == {"champion": 3}
    client_of(registry).delete_model_version(NAME, "2")
    assert [registry.rollback().version for _ in range(3)] == [1, 4, 1]
    with pytest.raises(RegistryError, match="no earlier champion"):
        registry.rollback()
    client_of(registry).set_registered_model_alias(NAME, "champion", "4")
    assert registry.rollback().version == 1


def test_a_changed_questionnaire_is_promoted_only_by_force(registry, model, narrower):
    registry.register(model)
    refused = registry.register(narrower, promote=True)
    assert refused.alias == "challenger"
    assert refused.not_promoted == ("age: its range narrows to 18 to 60",)
    with pytest.raises(RegistryError, match=r"age: its range narrows.*--force"):
        registry.promote(2)
    assert registry.resolve().version == 1
    assert registry.promote(2, force=True).breaking_changes == refused.not_promoted
    assert registry.register(model, promote=True).alias == "champion"
    assert registry.register(narrower, promote=True, force=True).alias == "champion"


def test_a_run_holds_its_record_and_nothing_about_the_machine(registry, model, folder, tmp_path):
    (folder / "uv.lock").write_text("MARKER")
    (folder / "pyproject.toml").write_text("MARKER")
    (report := tmp_path / "report").mkdir()
    (report / "report.html").write_text("<p>A report</p>")
    record = RunRecord(
        parameters={"predictors": "x" * 6001, "seed": 0, "exposure": None},
        metrics={"cv_mlpd": -1.8, "P(>=10)": 0.1, "overflow": math.inf, "unknown": None},
        fingerprint="ab12",
        candidates=[
            Candidate("negbin/linear", "ok", {"cv_mlpd": -1.9}),
            Candidate("zip/x", "failed"),
        ],
        report_folder=report,
    )
    registration = registry.register(model, record)
    client = client_of(registry)
    parent = client.get_run(registration.run_id)
    assert parent.info.status == "FINISHED"
    assert parent.data.metrics == {"cv_mlpd": -1.8, "P___10_": 0.1}
    assert parent.data.params == {
        "predictors": "x" * 6000,
        "predictors.2": "x",
        "seed": "0",
        "data_fingerprint": "ab12",
    }
    children = client.search_runs(
        [parent.info.experiment_id], f"tags.mlflow.parentRunId = '{registration.run_id}'"
    )
    assert {run.info.run_name: (run.info.status, run.data.metrics) for run in children} == {
        "negbin/linear": ("FINISHED", {"cv_mlpd": -1.9}),
        "zip/x": ("FAILED", {}),
    }
    for run in (parent, *children):
        assert run.info.user_id != getpass.getuser()
        assert set(run.data.tags) <= {"mlflow.runName", "mlflow.parentRunId", "status"}
    assert Path(registration.files, "report.html").read_text() == "<p>A report</p>"
    stored = {path.name for path in (folder / "mlartifacts").rglob("*") if path.is_file()}
    assert stored - {
        "poissa_pyfunc.py",
        "poissa.zip",
        ".answers.json",
        "report.html",
        "model.json",
    } == {
        "MLmodel",
        "requirements.txt",
        "python_env.yaml",
        "conda.yaml",
    }


def test_two_runs_at_once_make_one_private_store(folder, model):
    with ThreadPoolExecutor(2) as pool:
        done = list(pool.map(lambda _: Registry().register(model), range(2)))
    assert sorted((each.version, each.alias) for each in done) == [
        (1, "champion"),
        (2, "challenger"),
    ]
    assert {path.name for path in folder.iterdir()} == {"mlflow.db", "mlartifacts"}
    assert [path for path in folder.rglob("*") if path.stat().st_mode & 0o077] == []


def test_a_new_database_has_the_schema_that_mlflow_makes(empty_database, tmp_path):
    from mlflow import MlflowClient

    def columns(path):
        query = "SELECT m.type, m.name, c.name, c.type FROM sqlite_master m "
        with closing(sqlite3.connect(path)) as database:
            return set(database.execute(query + "LEFT JOIN pragma_table_info(m.name) c"))

    MlflowClient(f"sqlite:///{tmp_path}/own.db").search_experiments()
    assert columns(empty_database) == columns(tmp_path / "own.db")


@pytest.mark.parametrize("step", ["log_artifacts", "create_model_version"])
def test_an_interrupted_run_leaves_the_champion(registry, model, monkeypatch, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    registry.register(model)
    client = client_of(registry)
    monkeypatch.setattr(client, step, interrupt)
    with pytest.raises(KeyboardInterrupt):
        registry.register(model, promote=True)
    assert [(info.version, info.aliases) for info in registry.versions()] == [(1, ("champion",))]
    experiment = client.get_experiment_by_name(NAME).experiment_id
    statuses = [run.info.status for run in client.search_runs([experiment])]
    assert sorted(statuses) == ["FINISHED", "KILLED"]


def test_a_first_run_that_stopped_halfway_leaves_the_place_open(registry, model, monkeypatch):
    monkeypatch.setattr(registry_module, "_FIRST_CHAMPION_SECONDS", 0.1)
    client_of(registry).create_registered_model(NAME)
    client_of(registry).create_model_version(NAME, "nowhere")
    assert registry.register(model).alias == "champion"


@pytest.mark.parametrize(
    ("withdraw", "what"),
    [
        ("delete_registered_model_alias", ["champion"]),
        ("delete_model_version", ["1"]),
        ("delete_registered_model", []),
    ],
)
def test_after_a_withdrawal_only_a_checked_promotion_makes_a_champion(
    registry, model, narrower, withdraw, what
):
    registry.register(model)
    getattr(client_of(registry), withdraw)(NAME, *what)
    unasked = registry.register(model)
    assert unasked.alias == "challenger" and "withdrawn" in unasked.not_promoted[0]
    useless = replace(model, validation=Validation("folds", 400, 400, -2.0, -2.0, 0.01))
    assert "no clear gain" in registry.register(useless, promote=True).not_promoted[0]
    if what == ["champion"]:
        assert "range narrows" in registry.register(narrower, promote=True).not_promoted[0]
    assert "champion" not in aliases(registry)
    assert registry.register(model, promote=True).alias == "champion"


def test_a_database_replaced_from_a_backup_is_followed(registry, model, folder):
    registry.register(model)
    backup = Path(shutil.copy(folder / "mlflow.db", folder / "backup.db"))
    registry.register(model, promote=True)
    lost = registry.resolve()
    backup.replace(folder / "mlflow.db")
    assert registry.resolve().version == registry.load()[1].version == 1
    registry.register(model, promote=True)
    assert lost == ModelVersion(NAME, 2) == registry.resolve() != lost


def test_an_unchanged_store_is_read_without_mlflow_and_a_changed_one_with(registry, model, folder):
    for _ in range(2):
        registry.register(model)
    script = "import sys, poissa.registry as r; r.Registry().load(); exit('mlflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
    client_of(registry).set_registered_model_alias(NAME, "champion", "2")
    assert registry.load()[1].version == 2
    (folder / "mlartifacts/.answers.json").write_text("[")
    assert registry.load()[1].version == 2
    client_of(registry).delete_model_version(NAME, "2")
    with pytest.raises(RegistryError, match="has the alias champion"):
        registry.load()


def test_versions_go_to_mlflow_registry_uri(registry, model, folder, empty_database, monkeypatch):
    (other := folder / "other").mkdir()
    shutil.copy(empty_database, other)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///mlflow.db")
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", "sqlite:///other/mlflow.db")
    Registry().prepare()
    run_id = Registry().register(model).run_id
    assert client_of(registry).get_run(run_id).info.status == "FINISHED"
    assert registry.versions() == Registry("sqlite:///mlflow.db").versions() == []
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert Registry().load()[1].run_id == run_id


def test_a_missing_driver_is_found_before_training(registry, monkeypatch):
    for module in ("boto3", "psycopg"):
        monkeypatch.setitem(sys.modules, module, None)
    client_of(registry).create_experiment(NAME, "s3://bucket/folder")
    with pytest.raises(RegistryError, match=r"extra \[s3\]"):
        registry.prepare()
    with pytest.raises(RegistryError, match=r"extra \[postgresql\]"):
        Registry("postgresql+psycopg://127.0.0.1/mlflow").prepare()


def test_a_windows_network_folder_survives_mlflows_handling_of_uris(monkeypatch):
    from mlflow.utils.uri import append_to_uri_path, resolve_uri_if_local

    store = local.LocalStore(PureWindowsPath(r"\\files\health\my study\mlflow.db"))
    location = resolve_uri_if_local(store.artifact_location(NAME))
    monkeypatch.setattr(local, "Path", PureWindowsPath)
    monkeypatch.setattr(local, "url2pathname", nturl2path.url2pathname)
    assert local.local_path(append_to_uri_path(location, "run")) == store.artifacts / NAME / "run"
    assert local.local_path("file://files/health/x") == PureWindowsPath(r"\\files\health\x")


def test_no_file_of_a_store_is_left_open(registry, model, folder):
    registry.register(model)
    registry.load()
    assert not [file for file in psutil.Process().open_files() if str(folder) in file.path]


def test_a_model_that_cannot_forecast_is_not_registered(folder, model):
    (component,) = model.components
    broken = replace(model, components=(replace(component, mean=component.mean * np.nan),))
    with pytest.raises(RegistryError, match="not registered"):
        Registry().register(broken)
    assert not list(folder.iterdir())


def test_a_damaged_version_is_neither_downloaded_nor_promoted(registry, model, folder):
    first, second = registry.register(model), registry.register(model)
    document = json.loads(model_file(second).read_text())
    document["model"]["components"][0]["mean"]["values"][0] += 1
    model_file(second).write_text(json.dumps(document))
    registry.download(ModelVersion(NAME, 1), folder / "cache.json")
    with pytest.raises(ModelFileError, match="version 2: the model file is damaged"):
        registry.download(ModelVersion(NAME, 2), folder / "cache.json")
    assert (folder / "cache.json").read_bytes() == model_file(first).read_bytes()
    assert not list(folder.glob(".poissa-*"))
    with pytest.raises(ModelFileError):
        registry.promote(2, force=True)
    model_file(first).unlink()
    assert "version 1 cannot be read" in registry.register(model, promote=True).not_promoted[0]


def test_loading_ignores_the_code_that_an_artifact_names(registry, model):
    description = model_file(registry.register(model)).with_name("MLmodel")
    description.write_text(description.read_text().replace("poissa_pyfunc", "no_such"))
    assert registry.load()[0].name == model.name


def test_a_store_works_from_another_folder_and_after_a_move(registry, model, folder, monkeypatch):
    registry.register(model)
    moved = folder.with_name("moved")
    monkeypatch.chdir(folder.parent)
    shutil.move(folder, moved)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///moved/mlflow.db")
    assert Registry().load()[1].version == 1
    assert moved in Path(Registry().register(model).files).parents
    assert list(moved.parent.iterdir()) == [moved]


def test_reading_creates_no_store(folder):
    registry = Registry()
    assert registry.versions() == []
    for call in (registry.resolve, registry.load, registry.rollback, lambda: registry.promote(1)):
        with pytest.raises(RegistryError, match=r"no registry at .*poissa train"):
            call()
    assert not list(folder.iterdir())


def test_what_is_missing_is_named(registry, model):
    registry.register(model)
    for uri, message in {
        "models:/other@champion": "no model named other",
        f"models:/{NAME}@challenger": "has the alias challenger",
        f"models:/{NAME}/7": f"no {NAME} version 7",
        f"models:/{NAME}": "has the form",
        "models:/../x/1": "has the form",
    }.items():
        with pytest.raises(RegistryError, match=message):
            registry.resolve(uri)
    for name in ("", "..", "a/b", "x' OR name LIKE '%"):
        with pytest.raises(RegistryError, match="a model's name"):
            registry.prepare(name)


def test_versions_follow_pages(registry, model, monkeypatch):
    monkeypatch.setattr("poissa.registry.lookup._PAGE_SIZE", 2)
    for _ in range(3):
        registry.register(model)
    assert [info.version for info in registry.versions()] == [1, 2, 3]


def test_unusable_stores_fail_before_training(folder):
    (folder / "mlflow.db").write_text("not a database, though long enough to look like one\n" * 9)
    with pytest.raises(RegistryError, match="database file is damaged"):
        Registry().prepare()
    with pytest.raises(RegistryError, match="must name a server"):
        Registry("./runs").versions()
    assert not (folder / "runs").exists()


def test_a_run_launched_by_mlflow_points_to_the_training_run(registry, model, folder, monkeypatch):
    (folder / "mlflow.db").chmod(0o644)
    client = client_of(registry)
    launcher = client.create_run("0").info.run_id
    monkeypatch.setenv("MLFLOW_RUN_ID", launcher)
    registration = registry.register(model)
    assert client.get_run(launcher).data.tags["training_run_id"] == registration.run_id
    assert (folder / "mlflow.db").stat().st_mode & 0o077 == 0


def test_a_continuous_model_is_not_registered(tmp_path, cohort):
    model = fit(cohort, response="bmi", id="employee_id", model="gaussian/none")
    with pytest.raises(RegistryError, match="no distribution of days"):
        Registry(f"sqlite:///{tmp_path}/mlflow.db").register(model)
    assert list(tmp_path.iterdir()) == []


def test_promotion_compares_scores_on_a_table_with_the_champions_fingerprint(registry, model):
    def register(validation, fingerprint, **options):
        scored, record = replace(model, validation=validation), RunRecord(fingerprint=fingerprint)
        return registry.register(scored, record, promote=True, **options)

    register(Validation("folds", 400, 400, -1.8, -2.15, 0.01), "a")
    worse = Validation("folds", 400, 400, -1.9, -2.0, 0.01, "ordinal/none")
    held = register(worse, "a")
    assert held.alias == "challenger" and "on the same table" in held.not_promoted[0]
    assert register(worse, "b").alias == "champion"
    useless = replace(worse, cv_mlpd=-2.0)
    assert register(useless, "c").alias == "challenger"
    assert register(useless, "c", force=True).alias == "champion"
