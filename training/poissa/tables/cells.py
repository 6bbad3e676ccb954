"""What a cell means: a number, a text or nothing. The same rules serve every format."""

import unicodedata
from datetime import timedelta
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc

from poissa.errors import InputError
from poissa.tables.numbers import Notation, parse_numbers
from poissa.tables.options import setting
from poissa.text import BLANKS

_PLAIN_FORMS = str.maketrans(
    {"\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u200b": None, "\ufeff": None}
    | {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}  # full-width forms
)
# A spreadsheet set to semicolons starts a new cell in the middle of our quoted text.
_CELL_START = r"(^|[;\t\r\n])"
_FORMULA = r"""([ '"]*[-=+@])"""
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?$"


def distinct_text(column: pa.ChunkedArray, from_csv: bool) -> tuple[pa.Array, pa.Array]:
    """The column's distinct cells, cleaned, and each row's position among them.

    Answers repeat, so cleaning these few is far cheaper than cleaning every row.
    """
    encoded = as_text(column).dictionary_encode().combine_chunks()
    text = encoded.dictionary
    accented = pc.invert(pc.string_is_ascii(text))
    if originals := text.filter(accented).to_pylist():
        composed = [unicodedata.normalize("NFC", s).translate(_PLAIN_FORMS) for s in originals]
        text = pc.replace_with_mask(text, accented, pa.array(composed, pa.string()))
    if from_csv and pc.any(pc.match_substring_regex(text, "['\"]")).as_py():
        # Arrow leaves the quotes on a cell that has a space before them.
        text = unescape(pc.replace_substring_regex(text, r'^ +"(.*)" *$', r"\1"))
    text = pc.utf8_trim_whitespace(pc.utf8_trim(text, "\0\x1a "))
    missing = pc.is_in(pc.ascii_lower(text), pa.array(BLANKS))
    return pc.if_else(missing, None, text), encoded.indices


def clean_column(
    column: pa.ChunkedArray, notation: Notation | None, from_csv: bool, name: str, rows: pa.Array
) -> pa.Array:
    """Numbers if every cell is one, else text. Without a notation, always text."""
    if notation and pa.types.is_integer(column.type):
        return column
    if notation and pa.types.is_float64(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
        return column.cast(pa.int64()) if pc.all(_is_whole(column)).as_py() else column
    text, positions = distinct_text(column, from_csv)
    if notation is None:
        return text.cast(pa.large_string()).take(positions)
    plain, ambiguous = parse_numbers(text, notation)
    if pc.any(ambiguous).as_py():
        row = rows[pc.index(ambiguous.take(positions), True).as_py()]
        raise InputError(
            f"row {row}, column {name}: the mark before the last three digits may separate "
            f"decimals or thousands; give the decimal mark with {setting('decimal')}"
        )
    whole = pc.match_substring_regex(plain, r"^-?\d{1,18}$")
    integers = pc.if_else(whole, plain, None).cast(pa.int64())
    if plain.null_count == text.null_count:
        return (integers if pc.all(whole).as_py() else plain.cast(pa.float64())).take(positions)
    # 01, 1 and 1,0 are one answer among numbers, so they are one answer among text too.
    shortest = (numbers.cast(pa.string()) for numbers in (integers, plain.cast(pa.float64())))
    return pc.coalesce(*shortest, text).cast(pa.large_string()).take(positions)  # as pandas has it


def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Cells of any stored type, as a CSV file would spell them."""
    kind = column.type
    if pa.types.is_timestamp(kind):
        local = pc.local_timestamp(column).cast(pa.timestamp("s"), safe=False).cast(pa.string())
        if pc.all(pc.ends_with(local, " 00:00:00"), min_count=0).as_py():
            return pc.replace_substring(local, " 00:00:00", "")
        return pc.binary_join_element_wise(local, "Z" * (kind.tz in ("UTC", "+00:00")), "")
    if pa.types.is_duration(kind) or kind in (pa.uuid(), pa.binary(16)):
        return pa.chunked_array([list(map(cell_text, column.to_pylist()))], pa.string())
    text = column.cast(pa.string())
    if pa.types.is_float64(kind):
        # SPSS keeps ids as floats, and Arrow would print a long one with an exponent.
        whole = pc.if_else(_is_whole(column), column, None)
        return pc.coalesce(whole.cast(pa.int64()).cast(pa.string()), text)
    return pc.replace_substring_regex(text, r"\.0+$", "") if pa.types.is_decimal(kind) else text


def cell_text(cell: object) -> str:
    if isinstance(cell, (str, float)):
        return cell if isinstance(cell, str) else repr(cell).removesuffix(".0")
    if isinstance(cell, timedelta):
        return "{}:{:02}".format(*divmod(round(cell.total_seconds() / 60), 60))
    if isinstance(cell, bool | bytes):
        return str(UUID(bytes=cell) if isinstance(cell, bytes) else cell).lower()
    return "" if cell is None else str(cell)


def escape(text: pa.Array) -> pa.Array:
    """Keep a spreadsheet from running CSV text as a formula (OWASP, "CSV Injection")."""
    escaped = pc.replace_substring_regex(text, _CELL_START + _FORMULA, r"\1'\2")
    return pc.if_else(pc.match_substring_regex(text, _NEGATIVE_NUMBER), text, escaped)


def unescape(text: pa.Array) -> pa.Array:
    """Undo `escape`, so that a table which we wrote reads back with the same answers."""
    return pc.replace_substring_regex(text, _CELL_START + "'" + _FORMULA, r"\1\2")


def _is_whole(floats: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.and_(pc.equal(pc.floor(floats), floats), pc.less(pc.abs(floats), 2.0**53))
