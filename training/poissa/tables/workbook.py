"""Excel and OpenDocument workbooks."""

import re
import zipfile
from datetime import timedelta
from itertools import chain, islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from poissa.errors import InputError
from poissa.tables.header import SEARCHED_ROWS, find_header
from poissa.tables.options import ReadOptions, setting
from poissa.tables.source import MAX_FILE_BYTES, MAX_SHEET_CELLS, Source, text_blocks


def open_workbook(path: Path, options: ReadOptions) -> Source:
    try:
        _check_size(path)
        with path.open("rb") as file:
            sheet = _choose_sheet(CalamineWorkbook.from_filelike(file), options.sheet)
    except (CalamineError, zipfile.BadZipFile):
        raise InputError(
            "not a readable workbook; it is damaged, has a password or has the wrong extension"
        ) from None
    rows = ([_as_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False))
    head = list(islice(rows, (options.header_row or 0) + SEARCHED_ROWS))
    header_row = find_header(head, options.header_row)
    body = enumerate(chain(head[header_row:], rows), header_row + 1)
    return Source(head[header_row - 1], text_blocks(body))


def _check_size(path: Path) -> None:
    """A sheet is unpacked whole, out to its farthest cell, so measure it before that."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_FILE_BYTES:
            raise InputError(f"unpacks to over {MAX_FILE_BYTES:,} bytes; save it as CSV")
        for name in archive.namelist():
            with archive.open(name) as part:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
            if corner:
                columns = sum((letter - 64) * 26**i for i, letter in enumerate(corner[1][::-1]))
                if columns * int(corner[2]) > MAX_SHEET_CELLS:
                    raise InputError(
                        f"a sheet spans over {MAX_SHEET_CELLS:,} cells; delete the unused rows "
                        "and columns, or save it as CSV"
                    )


def _choose_sheet(book: CalamineWorkbook, wanted: str | int | None) -> CalamineSheet:
    if wanted is not None:
        known = {str(position): name for position, name in enumerate(book.sheet_names, 1)}
        known |= {name.strip().casefold(): name for name in book.sheet_names}
        if (name := known.get(str(wanted).strip().casefold())) is None:
            raise InputError(f"no such sheet; set {setting('sheet')} to one of {book.sheet_names}")
        return book.get_sheet_by_name(name, load_merged_cells=False)
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
    filled = [sheet for sheet in sheets if sheet.height]
    if not filled:
        raise InputError("the file is empty")
    # A sheet of one column beside a table holds notes.
    filled = [sheet for sheet in filled if sheet.width > 1] or filled
    if len(filled) > 1:
        names = [sheet.name for sheet in filled]
        raise InputError(f"several sheets hold data, {names}; choose with {setting('sheet')}")
    return filled[0]


def _as_text(cell: object) -> str:
    if isinstance(cell, bool):
        return str(cell).lower()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, timedelta):
        return "{}:{:02}".format(*divmod(round(cell.total_seconds() / 60), 60))
    return str(cell)
