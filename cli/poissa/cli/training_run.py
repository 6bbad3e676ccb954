"""One training run, from a table in memory to a registered version or a report."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from poissa.cli.console import say
from poissa.cli.progress import show_progress
from poissa.cli.registering import Destination
from poissa.errors import InputError
from poissa.model.summary import Validation
from poissa.registry import Candidate, Registration, Registry, RunRecord
from poissa.registry.kept import KeptResult
from poissa.training import Study, Training, train
from poissa.training.data.dataset import Dataset
from poissa.training.data.fingerprint import fingerprint
from poissa.training.report import write_report


def train_and_register(
    frame: pd.DataFrame,
    study: Study,
    registry: Registry,
    name: str,
    *,
    promote: bool = False,
    force: bool = False,
    workers: int | None = None,
    scheduler: str | None = None,
    kept: KeptResult | None = None,
) -> tuple[Training, Registration]:
    """With `kept`, the result waits there if the registry fails at the end."""
    with show_progress() as advance:

        def on_progress(done: int, planned: int) -> None:
            advance(done, planned)
            # Not sooner, so that a bad table makes no store, and workers start in the meantime.
            if done == 0:
                registry.prepare(name)

        training = train(
            frame,
            study,
            workers=workers,
            scheduler=scheduler,
            progress=on_progress,
            on_data=_say_notes,
        )
    validation = training.model.validation
    assert validation is not None
    destination = Destination(registry, name, promote, force, kept)
    with TemporaryDirectory() as folder:
        write_report(training, Path(folder))
        record = _record(training, validation, Path(folder))
        return training, destination.register(training.model, record, summary_of(training))


def train_and_report(
    frame: pd.DataFrame, study: Study, folder: Path, *, workers: int | None, scheduler: str | None
) -> tuple[Training, Path]:
    """Train a model of a continuous response, and write its report in place of registering."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder}: already exists; give --out a new or empty folder")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with show_progress() as advance:
        training = train(
            frame, study, workers=workers, scheduler=scheduler, progress=advance, on_data=_say_notes
        )
    return training, write_report(training, folder)


def summary_of(training: Training) -> dict[str, Any]:
    """What `train --json` says about the fit."""
    validation = training.model.validation
    assert validation is not None
    return {
        "chosen": training.model.name,
        "predictors": training.model.questionnaire.names,
        "shortening": training.shortening,
        "cv_mlpd": validation.cv_mlpd,
        "baseline": validation.baseline,
        "learned": validation.learned,
        "baseline_mlpd": validation.baseline_mlpd,
        "gain_se": validation.gain_se,
        "rows": len(training.data),
        "candidates": training.leaderboard,
        "loo_candidates": training.loo_leaderboard,
        "estimates": training.model.estimates,
        "notes": training.data.notes,
    }


def _say_notes(data: Dataset) -> None:
    for note in data.notes:
        say(note)


def _record(training: Training, validation: Validation, report_folder: Path) -> RunRecord:
    study, data = training.study, training.data
    figures = ("cv_mlpd", "mse", "gain", "gain_se", "behind", "behind_se", "weight", "seconds")
    candidates = {
        row.name: Candidate(row.name, row.status, {"loo_mlpd": row.cv_mlpd, "loo_mse": row.mse})
        for row in training.loo_leaderboard
    }
    for row in training.leaderboard:
        loo = candidates[row.name].metrics if row.name in candidates else {}
        metrics = {**loo, **{figure: getattr(row, figure) for figure in figures}}
        candidates[row.name] = Candidate(row.name, row.status, metrics)
    return RunRecord(
        parameters={
            "chosen": training.model.name,
            "rows": len(data),
            "predictors": ", ".join(data.questionnaire.names),
            "validation": validation.method,
            **study.model_dump(
                include={"response", "exposure", "max_days", "max_questions", "preset", "seed"}
            ),
            **study.fitting.model_dump(),
        },
        metrics={key: getattr(validation, key) for key in ("cv_mlpd", "baseline_mlpd", "gain_se")},
        fingerprint=fingerprint(data.questionnaire.names, data.answers, data.y),
        candidates=list(candidates.values()),
        report_folder=report_folder,
    )
