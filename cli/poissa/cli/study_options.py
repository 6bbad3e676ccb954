"""The arguments that name a table and its study, for every command that fits or checks one."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from poissa.cli.console import say, say_how_read

if TYPE_CHECKING:
    import pandas as pd

    from poissa.training import Study

Data = Annotated[Path, typer.Argument(help="A table with a row for each person and period.")]
StudyFile = Annotated[
    Path | None, typer.Option("--study", metavar="FILE", help="A study file; flags override it.")
]
Response = Annotated[
    str | None, typer.Option("--response", metavar="COL", help="The column of absence days.")
]
Id = Annotated[
    str | None, typer.Option("--id", metavar="COL", help="The column that tells people apart.")
]
Exposure = Annotated[
    str | None, typer.Option("--exposure", metavar="COL", help="The column of time at risk.")
]
Predictors = Annotated[
    str | None,
    typer.Option("--predictors", metavar="A,B", help="By default, every suitable column."),
]
Exclude = Annotated[
    str | None, typer.Option("--exclude", metavar="A,B", help="Columns to leave out.")
]


def say_roles(frame: "pd.DataFrame", study: "Study") -> None:
    from poissa.training.data.dataset import find_id_column
    from poissa.training.data.prepared import study_of_table

    study = study_of_table(frame, study)
    person = find_id_column(frame, study) or "each row, as no column is an id"
    exposure = f" Time at risk: {study.exposure}." if study.exposure else ""
    say(f"Response: {study.response}. Person: {person}.{exposure}")


def split_names(names: str | None) -> list[str] | None:
    return None if names is None else [name.strip() for name in names.split(",") if name.strip()]


def read_study_table(path: Path, study: "Study") -> "pd.DataFrame":
    from poissa.tables import ReadOptions, read_table

    options = ReadOptions(**study.file.model_dump())
    frame = read_table(path, text_columns=[study.id] if study.id else [], options=options)
    say_how_read(frame)
    return frame


def file_settings(
    encoding: str | None,
    separator: str | None,
    decimal: str | None,
    header_row: str | None,
    sheet: str | None,
) -> dict[str, str | int | None]:
    """The flags for reading files, as the study's `[file]` section."""
    return {
        "encoding": encoding,
        "separator": separator,
        "decimal": decimal,
        "header_row": int(header_row) if header_row and header_row.isdecimal() else header_row,
        "sheet": sheet,
    }
