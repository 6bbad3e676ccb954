"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
import zlib
from datetime import date, datetime
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from poissa.errors import InputError
from poissa.tables.cells import cell_text
from poissa.tables.header import SEARCHED_ROWS, find_header
from poissa.tables.options import ReadOptions, setting
from poissa.tables.source import MAX_FILE_BYTES, MAX_SHEET_CELLS, Source, text_blocks
from poissa.text import fold

# What calamine does not show: a format that pads numbers, and a formula never calculated.
_PADDED = re.compile(rb'formatCode="00+"')
_UNCALCULATED = re.compile(rb'<c (?![^>]*t="str")[^>]*><f\b[^<]*(</f>)?(<v ?/>|<v></v>)?</c>')


def open_workbook(path: Path, options: ReadOptions) -> Source:
    try:
        book, padded, uncalculated = _unpack(path)
        sheet = _choose_sheet(CalamineWorkbook.from_filelike(io.BytesIO(book)), options.sheet)
        cells: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    except (CalamineError, zipfile.BadZipFile, zlib.error):
        raise InputError(
            "not a readable workbook; it is damaged, has a password or has the wrong extension"
        ) from None
    if padded or uncalculated:
        _read_formats(book, sheet.name, cells, uncalculated)
    # Among times of day, a bare date is midnight.
    timed = {
        index for row in cells[:1000] for index, cell in enumerate(row) if type(cell) is datetime
    }
    for row, index in (
        (row, index) for index in timed for row in cells if type(row[index]) is date
    ):
        row[index] = f"{row[index]} 00:00:00"
    head = [list(map(cell_text, row)) for row in cells[: options.header_rows.stop + SEARCHED_ROWS]]
    names, header_end, notes = find_header(head, options)
    body = enumerate((list(map(cell_text, row)) for row in cells[header_end:]), header_end + 1)
    return Source(names, text_blocks(body), notes=notes)


def _unpack(path: Path) -> tuple[bytes, bool, bool]:
    """The workbook in a fresh archive, since calamine refuses harmless slips in zip headers."""
    if not zipfile.is_zipfile(path):
        return path.read_bytes(), False, False
    with zipfile.ZipFile(path) as archive, zipfile.ZipFile(fresh := io.BytesIO(), "w") as copy:
        if sum(part.file_size for part in archive.infolist()) > MAX_FILE_BYTES:
            raise InputError(f"unpacks to over {MAX_FILE_BYTES:,} bytes; save it as CSV")
        padded = uncalculated = False
        for name in dict.fromkeys(archive.namelist()):
            copy.writestr(name, part := archive.read(name))
            padded |= name.endswith("styles.xml") and bool(_PADDED.search(part))
            uncalculated |= b"<f" in part and bool(_UNCALCULATED.search(part))
            # A sheet is loaded whole, out to its farthest cell.
            if corner := re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part[:4096]):
                columns = sum((letter - 64) * 26**i for i, letter in enumerate(corner[1][::-1]))
                if columns * int(corner[2]) > MAX_SHEET_CELLS:
                    raise InputError(
                        f"a sheet spans over {MAX_SHEET_CELLS:,} cells; delete the unused rows "
                        "and columns, or save it as CSV"
                    )
    return fresh.getvalue(), padded, uncalculated


def _read_formats(book: bytes, sheet: str, cells: list[list[Any]], uncalculated: bool) -> None:
    """Pad numbers as the sheet shows them (000042). openpyxl is ten times slower than calamine."""
    from openpyxl import load_workbook

    for values, row in zip(cells, load_workbook(io.BytesIO(book), True)[sheet].rows, strict=False):
        for index, cell in enumerate(row):
            if uncalculated and cell.data_type == "f" and values[index : index + 1] in ([], [""]):
                raise InputError(
                    f"row {cell.row}, column {index + 1}: a formula has no saved value; "
                    "open the workbook in a spreadsheet program and save it"
                )
            if type(cell.value) is int and re.fullmatch("00+", cell.number_format):
                values[index] = str(cell.value).zfill(len(cell.number_format))


def _choose_sheet(book: CalamineWorkbook, wanted: str | int | None) -> CalamineSheet:
    if wanted is not None:
        known = {str(position): name for position, name in enumerate(book.sheet_names, 1)}
        known |= {fold(name): name for name in book.sheet_names}
        if (name := known.get(fold(wanted))) is None:
            raise InputError(f"no such sheet; set {setting('sheet')} to one of {book.sheet_names}")
        return book.get_sheet_by_name(name, load_merged_cells=False)
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in visible)
    if not (filled := [sheet for sheet in sheets if sheet.height]):
        raise InputError("the file is empty")
    # A sheet of one column beside a table holds notes.
    filled = [sheet for sheet in filled if sheet.width > 1] or filled
    if len(filled) > 1:
        names = [sheet.name for sheet in filled]
        raise InputError(f"several sheets hold data, {names}; choose with {setting('sheet')}")
    return filled[0]
