"""`poissa train`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from poissa.cli.console import AsJson, print_json, results, say
from poissa.cli.file_options import Decimal, Encoding, HeaderRow, Separator, Sheet
from poissa.cli.leaderboard import print_training
from poissa.cli.study_options import (
    Data,
    Exclude,
    Exposure,
    Id,
    Predictors,
    Response,
    StudyFile,
    file_settings,
    read_study_table,
    say_roles,
    split_names,
)
from poissa.cli.versions import Name
from poissa.errors import InputError
from poissa.registry import DEFAULT_NAME


def train(
    data: Data,
    response: Response = None,
    id_column: Id = None,
    exposure: Exposure = None,
    predictors: Predictors = None,
    exclude: Exclude = None,
    study_file: StudyFile = None,
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A candidate, as family/structure. Repeat for more."),
    ] = None,
    preset: Annotated[
        Literal["thesis"] | None, typer.Option(help="The analysis of Kahilakoski (2011).")
    ] = None,
    max_days: Annotated[int | None, typer.Option(help="The most days possible (366).")] = None,
    max_questions: Annotated[
        int | None, typer.Option(metavar="K", help="Keep the best K questions, or fewer.")
    ] = None,
    folds: Annotated[int | None, typer.Option(help="Folds of the validation (5).")] = None,
    seed: Annotated[int | None, typer.Option(help="Seeds folds and draws (0).")] = None,
    name: Name = DEFAULT_NAME,
    promote: Annotated[bool, typer.Option("--promote", help="Make it the champion.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Promote against any check.")] = False,
    workers: Annotated[int | None, typer.Option(min=1, help="Processes (one a core).")] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run the candidates on this Dask cluster.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="For a continuous family's report (DATA-report)."),
    ] = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
) -> None:
    """Compare models on held-out rows, then register the best with its report."""
    from poissa.cli.registering import Destination, kept_result, print_registration
    from poissa.cli.training_run import summary_of, train_and_register, train_and_report
    from poissa.registry import Registry
    from poissa.training import read_study
    from poissa.training.fitting.training_data import response_kind
    from poissa.training.selection.candidates import named_specs

    study = read_study(
        study_file,
        response=response,
        id=id_column,
        exposure=exposure,
        predictors=split_names(predictors),
        exclude=split_names(exclude),
        models=model or None,
        preset=preset,
        max_days=max_days,
        max_questions=max_questions,
        seed=seed,
        validation={"folds": folds},
        file=file_settings(encoding, separator, decimal, header_row, sheet),
    )
    served = response_kind(named_specs(study)).served
    if promote and not served:
        raise InputError("a continuous family is never registered, so it cannot be promoted")
    if out and served:
        raise InputError("--out is for continuous families; this report is kept with its version")
    frame = read_study_table(data, study)
    say_roles(frame, study)
    if not served:
        folder = out or Path(f"{data.stem}-report")
        training, page = train_and_report(
            frame, study, folder, workers=workers, scheduler=scheduler
        )
        say("Not registered: a model of a continuous response is for analysis, and is not served.")
        if as_json:
            unregistered = dict.fromkeys(("name", "version", "alias"))
            print_json({**unregistered, **summary_of(training), "report": page})
        else:
            print_training(training)
            results.print(f"Report: {page}", soft_wrap=True)
        return
    registry, kept = Registry(), kept_result(frame, name, study.model_dump())
    if Destination(registry, name, promote, force, kept).resume(as_json):
        return
    training, registered = train_and_register(
        frame,
        study,
        registry,
        name,
        promote=promote,
        force=force,
        workers=workers,
        scheduler=scheduler,
        kept=kept,
    )
    if not as_json:
        print_training(training)
    print_registration(registered, summary_of(training), as_json)
