"""One training run, from a table in memory to a registered version or a report."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

from poissa.cli.console import messages, say
from poissa.errors import InputError
from poissa.model.summary import Validation
from poissa.registry import Candidate, Registration, Registry, RunRecord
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
) -> tuple[Training, Registration]:
    # Opening the store takes seconds, so it goes on beside the fits, and its failure ends them.
    with ThreadPoolExecutor(1) as background, _progress_bar() as advance:
        opening = []

        def on_data(data: Dataset) -> None:
            opening.append(background.submit(registry.prepare, name))
            _say_notes(data)

        def on_progress(done: int, planned: int) -> None:
            advance(done, planned)
            if opening[0].done():
                opening[0].result()

        training = train(
            frame,
            study,
            workers=workers,
            scheduler=scheduler,
            progress=on_progress,
            on_data=on_data,
        )
        opening[0].result()
    validation = training.model.validation
    assert validation is not None
    with TemporaryDirectory() as folder:
        write_report(training, Path(folder))
        record = _record(training, validation, Path(folder))
        registration = registry.register(
            training.model, record, name=name, promote=promote, force=force
        )
    return training, registration


def train_and_report(
    frame: pd.DataFrame, study: Study, folder: Path, *, workers: int | None, scheduler: str | None
) -> tuple[Training, Path]:
    """Train a model of a continuous response, and write its report in place of registering."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder}: already exists; give --out a new or empty folder")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with _progress_bar() as advance:
        training = train(
            frame, study, workers=workers, scheduler=scheduler, progress=advance, on_data=_say_notes
        )
    return training, write_report(training, folder)


@contextmanager
def _progress_bar() -> Iterator[Callable[[int, int], None]]:
    columns = ("Comparing candidates", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=messages, transient=True, disable=not messages.is_terminal)
    task = bar.add_task("", total=None)
    with bar:
        yield lambda done, planned: bar.update(task, completed=done, total=planned)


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
