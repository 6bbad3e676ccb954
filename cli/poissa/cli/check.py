"""`poissa check`."""

from typing import TYPE_CHECKING

import typer
from rich.table import Table

from poissa.cli.console import AsJson, print_json, results, say, warn
from poissa.cli.file_options import Decimal, Encoding, HeaderRow, Separator, Sheet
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
    split_names,
)

if TYPE_CHECKING:
    from poissa.training.checking.table import TableCheck


def check(
    data: Data,
    response: Response = None,
    id_column: Id = None,
    exposure: Exposure = None,
    predictors: Predictors = None,
    exclude: Exclude = None,
    study_file: StudyFile = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
) -> None:
    """Report types, missing values, duplicates, suspicious codes and what would stop training."""
    from poissa.training import read_study
    from poissa.training.checking.table import TableCheck, check_table

    found = TableCheck()
    with found.collecting():
        study = read_study(
            study_file,
            response=response,
            id=id_column,
            exposure=exposure,
            predictors=split_names(predictors),
            exclude=split_names(exclude),
            file=file_settings(encoding, separator, decimal, header_row, sheet),
        )
        found = check_table(read_study_table(data, study), study)
    if as_json:
        print_json(found)
    else:
        _print(found)
    if found.errors:
        raise typer.Exit(1)


def _print(found: "TableCheck") -> None:
    if found.columns:
        table = Table("column", "role", "type", "missing", "suspicious codes", box=None)
        table.columns[0].overflow, table.columns[3].justify = "fold", "right"
        for column in found.columns:
            codes = ", ".join(
                f"{code} ({rows:,})" for code, rows in column.suspicious_codes.items()
            )
            table.add_row(column.name, column.role, column.type, f"{column.missing:,}", codes)
        results.print(table)
        results.print(
            f"Rows: {found.rows:,}. People: {found.people:,}, of whom {found.repeated_ids:,} "
            f"have several rows. Duplicate rows: {found.duplicate_rows:,}.",
            soft_wrap=True,
        )
    for note in found.notes:
        say(note)
    for warning in found.warnings:
        warn(warning)
    for error in found.errors:
        say(f"error: {error}", "red")
    if not found.errors:
        results.print("No errors.")
