"""The flags of `poissa.tables.ReadOptions`, for every command that reads a table.

Give each parameter its field's name and a default of None: `encoding: Encoding = None`.
"""

from typing import Annotated

import typer
from typer.models import OptionInfo


def _option(flag: str, metavar: str, description: str) -> OptionInfo:
    option: OptionInfo = typer.Option(
        flag, metavar=metavar, help=description, rich_help_panel="Reading files"
    )
    return option


Encoding = Annotated[
    str | None,
    _option("--encoding", "NAME", "Text encoding, if not UTF-8, UTF-16 or Windows-1252."),
]
Separator = Annotated[
    str | None, _option("--separator", "CHAR", "The character between cells, or 'tab'.")
]
Decimal = Annotated[str | None, _option("--decimal", "MARK", "The decimal mark: '.' or ','.")]
HeaderRow = Annotated[
    int | None, _option("--header-row", "N", "The row with the column names, counted from 1.")
]
Sheet = Annotated[
    str | None, _option("--sheet", "NAME", "The workbook's sheet: a name, or a position from 1.")
]
