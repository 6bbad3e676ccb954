"""`poissa evaluate`: how a registered model does on a table whose days are known."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich import box
from rich.console import JustifyMethod
from rich.table import Table

from poissa.cli.console import AsJson, print_json, results, say, say_how_read, warn
from poissa.cli.file_options import Decimal, Encoding, HeaderRow, Separator, Sheet
from poissa.cli.invitation_options import Invite, InviteBy
from poissa.errors import InputError
from poissa.registry import DEFAULT_URI, Registry

if TYPE_CHECKING:
    from poissa.training.evaluation import Evaluation

_SHOWN_CAUSES, _ROOMY_COLUMNS, _CROWDED_WIDTH = 5, 6, 18


def evaluate(
    data: Annotated[Path, typer.Argument(help="A table with the answers and the observed days.")],
    model: Annotated[str, typer.Option(metavar="URI", help="The model to judge.")] = DEFAULT_URI,
    against: Annotated[
        str | None, typer.Option(metavar="URI", help="A second model to compare it with.")
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COL", help="Group by it, not sex and age, and check totals. Repeatable."
        ),
    ] = None,
    thresholds: Annotated[
        str | None, typer.Option(metavar="DAYS,DAYS", help="By default any,10,30.")
    ] = None,
    invite: Invite = None,
    invite_by: InviteBy = None,
    id_column: Annotated[
        str | None,
        typer.Option("--id", metavar="COL", help="Each row's person, if not as in training."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write a page, plots and CSVs here.")
    ] = None,
    as_json: AsJson = False,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
) -> None:
    """Score a model's forecasts against observed days."""
    from poissa.model.answers import find_column
    from poissa.tables import ReadOptions, read_table
    from poissa.training import evaluation
    from poissa.training.report import write_evaluation
    from poissa.training.report.evaluation_page import first_warnings

    days = None if thresholds is None else _parse_thresholds(thresholds)
    options = ReadOptions(encoding, separator, decimal, header_row, sheet)
    if out and out.exists() and not out.is_dir():
        raise InputError(f"{out}: --out names a folder, and this is a file")
    registry = Registry()
    judged, version = registry.load(model)
    rival, rival_version = registry.load(against) if against else (None, None)
    ids = filter(None, [id_column or judged.questionnaire.id_column])
    frame = read_table(data, text_columns=list(ids), options=options)
    say_how_read(frame)
    found = evaluation.evaluate(
        judged,
        frame,
        against=rival,
        by=by or None,
        thresholds=days,
        id_column=id_column,
        invite=invite,
        invite_by=invite_by,
    )
    names = str(version), str(rival_version or "")
    page = write_evaluation(found, out, *names) if out else None

    person = find_column(frame, id_column or judged.questionnaire.id_column or "")
    say(
        f"Response: {judged.questionnaire.response.name}."
        + (f" Person: {person.name}." if person is not None else "")
    )
    _warn_of_rows_left_out(found)
    for note in found.notes:
        say(note)
    if as_json:
        for warning in first_warnings(found):
            warn(warning)
        whole = asdict(found)
        evidence = whole.pop("evidence")
        if rival_version:
            whole["against"]["model"] = rival_version.uri
        print_json(
            {"model": version.uri, **evidence.pop("overall"), **evidence, **whole, "page": page}
        )
        return
    _print_tables(found, *names)
    if page:
        say(f"Wrote {page}")


def _parse_thresholds(text: str) -> list[int]:
    words = [word.strip().lower() for word in text.split(",")]
    if not all(re.fullmatch("any|[0-9]{1,6}", word) for word in words):
        raise InputError("--thresholds takes whole numbers of days, such as any,10,30")
    return [1 if word == "any" else int(word) for word in words]


def _warn_of_rows_left_out(found: "Evaluation") -> None:
    if found.no_response:
        warn(f"rows left out for having no response: {found.no_response:,}")
    if found.refused:
        warn(f"rows left out because a model refuses them: {found.refused:,}")
    for cause, count in list(found.refusals.items())[:_SHOWN_CAUSES]:
        say(f"  {count:,} × {cause}")


def _print_tables(found: "Evaluation", name: str, rival: str) -> None:
    from poissa.training.report.evaluation_page import summary_blocks

    for block in summary_blocks(found, name, rival):
        if isinstance(block, str):
            results.print(block)
            continue
        table, cells = Table(box=box.SIMPLE_HEAD, pad_edge=False, padding=0), block.cells()
        for position, field in enumerate(block.fields):
            # Headings wrap, and only between words, so that ten columns fit a terminal.
            crowded = len(block.fields) > _ROOMY_COLUMNS
            words = field.heading.split() if crowded else [field.heading]
            width = max(map(len, [*words, *(row[position] for row in cells)]))
            if crowded:
                width = min(width, _CROWDED_WIDTH)
            justify: JustifyMethod = "right" if field.numeric else "left"
            # In a roomy table it is the labels that give way, and never the figures.
            fixed = width if crowded or field.numeric else None
            table.add_column(
                field.heading,
                justify=justify,
                overflow="fold",
                width=fixed,
                no_wrap=field.numeric and not crowded,
            )
        for row in cells:
            table.add_row(*row)
        results.print(block.title, style="bold")
        results.print(table)
        if len(cells) < len(block.rows):
            results.print(
                f"The first {len(cells)} of {len(block.rows)}; --out and --json have all."
            )
