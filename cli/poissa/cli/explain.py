"""`poissa explain`: one person's page, for their nurse."""

from pathlib import Path
from typing import Annotated

import typer

from poissa.cli.console import say, say_how_read
from poissa.cli.file_options import Decimal, Encoding, HeaderRow, Separator, Sheet
from poissa.registry import DEFAULT_URI, Registry


def explain(
    data: Annotated[Path, typer.Argument(help="The answers: a row for each person.")],
    person: Annotated[str, typer.Option(metavar="ID", help="Whose page to write.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .html.")],
    model: Annotated[str, typer.Option(metavar="URI", help="The model.")] = DEFAULT_URI,
    id_column: Annotated[
        str | None,
        typer.Option("--id", metavar="COL", help="The column of ids, if not as in training."),
    ] = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
) -> None:
    """Write one person's risk of long absence in plain words, for their nurse."""
    from poissa.model.person_risk import explain_person
    from poissa.tables import ReadOptions, read_table
    from poissa.training.report import write_person_page

    options = ReadOptions(encoding, separator, decimal, header_row, sheet)
    loaded, version = Registry().load(model)
    ids = filter(None, [id_column or loaded.questionnaire.id_column])
    frame = read_table(data, text_columns=list(ids), options=options)
    say_how_read(frame)
    write_person_page(explain_person(loaded, frame, person, id_column=id_column), out, str(version))
    say(f"Wrote {out}, from {version}. It is health data, and only you can read the file.")
