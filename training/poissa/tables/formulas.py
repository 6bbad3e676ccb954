"""Keeps a spreadsheet from running CSV text as a formula (OWASP, "CSV Injection")."""

import pyarrow as pa
import pyarrow.compute as pc

# A spreadsheet set to semicolons starts a new cell in the middle of our quoted text.
_CELL_START = r"(^|[;\t\r\n])"
_FORMULA = r"""([ '"]*[-=+@])"""
_NEGATIVE_NUMBER = r"^-\d+(\.\d+)?$"


def escape(text: pa.Array) -> pa.Array:
    escaped = pc.replace_substring_regex(text, _CELL_START + _FORMULA, r"\1'\2")
    return pc.if_else(pc.match_substring_regex(text, _NEGATIVE_NUMBER), text, escaped)


def unescape(text: pa.Array) -> pa.Array:
    """Undo `escape`, so that a table which we wrote reads back with the same answers."""
    return pc.replace_substring_regex(text, _CELL_START + "'" + _FORMULA, r"\1\2")
