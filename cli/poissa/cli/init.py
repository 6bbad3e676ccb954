"""`poissa init`."""

from pathlib import Path
from typing import Annotated

import typer

from poissa.cli.console import results, say, warn
from poissa.cli.file_options import Decimal, Encoding, HeaderRow, Separator, Sheet
from poissa.cli.study_options import Data, Exposure, Id, Response, file_settings, read_study_table
from poissa.errors import InputError


def init(
    data: Data,
    response: Response = None,
    id_column: Id = None,
    exposure: Exposure = None,
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new file.")] = Path("study.toml"),
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
) -> None:
    """Draft a study file from a table, for you to edit."""
    if out.exists():
        raise InputError(f"{out} exists and was left as it is; choose another name with --out")

    from poissa.model.observed import require_column
    from poissa.training import read_study
    from poissa.training.checking.draft import draft_study
    from poissa.training.checking.table import check_table

    study = read_study(
        None,
        response=response,
        id=id_column,
        exposure=exposure,
        file=file_settings(encoding, separator, decimal, header_row, sheet),
    )
    frame = read_study_table(data, study)
    for name in filter(None, (response, id_column, exposure)):
        require_column(frame, name)
    check = check_table(frame, study)
    text = draft_study(check, study)
    with out.open("x", encoding="utf-8") as draft:
        draft.write(text)
    for note in check.notes:
        say(note)
    for message in (*check.warnings, *(f"training would stop: {e}" for e in check.errors)):
        warn(message)
    results.print(f"Wrote {out}. Edit it, then pass it as --study.", soft_wrap=True)
