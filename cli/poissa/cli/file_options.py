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
    _option("--encoding", "NAME", "Text encoding, if it is not detected rightly."),
]
Separator = Annotated[
    str | None, _option("--separator", "CHAR", "The character between cells, or 'tab'.")
]
Decimal = Annotated[str | None, _option("--decimal", "MARK", "The decimal mark: '.' or ','.")]
HeaderRow = Annotated[
    str | None, _option("--header-row", "N", "The row of column names, from 1; or rows, as 1-2.")
]
Sheet = Annotated[
    str | None, _option("--sheet", "NAME", "The workbook's sheet: a name, or a position from 1.")
]
