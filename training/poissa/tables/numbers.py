"""Numbers as people write them: 12,5 and 12.5, 1 234,5 and 1,234.5."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

_EXPONENT = r"([eE][-+]?\d+)?"
_LEAD = r"[1-9]\d{0,2}"
_WITH_POINT = rf"^[-+]?((\d+\.?\d*|\.\d+){_EXPONENT}|{_LEAD}(([ ]\d{{3}})+|(,\d{{3}})+)(\.\d+)?)$"
_WITH_COMMA = rf"^[-+]?((\d+(,\d+)?|,\d+){_EXPONENT}|{_LEAD}(([ ]\d{{3}})+|(\.\d{{3}})+)(,\d+)?)$"


@dataclass(frozen=True)
class Notation:
    """How one column is read where both decimal marks fit. None: nothing says."""

    point_is_decimal: bool | None  # in 1.234
    comma_is_decimal: bool | None  # in 1,234
    only: str | None = None  # the user's decimal mark, which rules out the other


def decimal_marks(text: pa.Array) -> set[str]:
    """The decimal marks of the cells that can be read in one way only."""
    point, comma = _fits(text)
    found = {".": pc.and_not(point, comma), ",": pc.and_not(comma, point)}
    return {mark for mark, cells in found.items() if pc.any(cells).as_py()}


def choose_notation(
    text: pa.Array, file_marks: set[str], separator: str | None, decimal: str | None
) -> Notation:
    """Go by the user's word, then the column's other cells, the file's, and the separator."""
    marks = {decimal} if decimal else decimal_marks(text) or file_marks
    point: bool | None
    if len(marks) == 1:
        point, comma = "." in marks, "," in marks
        # A workbook's own numbers reach us with a point, whatever its text cells use.
        return Notation(point or not separator, comma, decimal if separator else None)
    # Where semicolons suggest a European file, 1.234 beside 950 may well be thousands.
    has_whole = pc.any(pc.match_substring_regex(text, r"^-?[1-9]\d*$")).as_py()
    point = None if separator == ";" and has_whole else True
    return Notation(point, True if separator == ";" else None)


def parse_numbers(text: pa.Array, notation: Notation) -> tuple[pa.Array, pa.Array]:
    """Each cell in plain notation (null if it is no number), and whether it is ambiguous."""
    text = pc.replace_substring(text, "−", "-")
    point, comma = _fits(text)
    both = pc.and_(point, comma)
    ambiguous = pa.repeat(False, len(text))
    for mark, is_decimal in ((".", notation.point_is_decimal), (",", notation.comma_is_decimal)):
        cells = pc.and_(both, pc.match_substring(text, mark))
        if is_decimal is None:
            ambiguous = pc.or_(ambiguous, cells)
        elif is_decimal == (mark == ","):
            point = pc.and_not(point, cells)
    plain = pa.nulls(len(text), pa.string())
    if notation.only != "." and pc.any(pc.and_not(comma, point)).as_py():
        swapped = pc.replace_substring(pc.replace_substring(text, ".", ""), ",", ".")
        plain = pc.if_else(comma, swapped, plain)
    if notation.only == ",":
        point = pc.and_(point, both)
    plain = pc.if_else(point, pc.replace_substring(text, ",", ""), plain)
    return pc.utf8_ltrim(pc.replace_substring(plain, " ", ""), "+"), ambiguous


def _fits(text: pa.Array) -> tuple[pa.Array, pa.Array]:
    return pc.match_substring_regex(text, _WITH_POINT), pc.match_substring_regex(text, _WITH_COMMA)
