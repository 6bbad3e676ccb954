"""SPSS and Stata. What a code means depends on the file's labels, never on the values present."""

import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyreadstat

from poissa.errors import InputError
from poissa.tables.cells import as_text
from poissa.tables.options import ReadOptions, setting
from poissa.tables.source import Source, make_block
from poissa.text import means_no_answer, means_zero

_BLOCK_CELLS = 2_000_000
_YEARS_1_TO_9999 = (-62_135_596_800, 253_402_214_400)
_SPECIAL_CODE = re.compile(r"(-?(9+[6-9]|77+|88+)|-[1789])(\.0)?")
# By display format: the seconds in a unit, and the origin in seconds from 1970.
_CLOCKS = {
    r"[AEJS]?DATE|YMDHMS": (1, -12_219_379_200),
    r"%-?t?d": (86_400, -315_619_200),
    r"%-?t[cC]": (0.001, -315_619_200),
    r"D?TIME": (1, None),
}


def open_labelled(path: Path, options: ReadOptions) -> Source:
    _, metadata = _read(path, options, metadataonly=True, user_missing=True)
    names, formats = metadata.column_names, metadata.original_variable_types
    size = _BLOCK_CELLS // max(len(names), 1)
    cells_of, orders, notes = {}, {}, []
    for name, labels in metadata.variable_value_labels.items():
        if metadata.readstat_variable_types[name] == "string":
            cells_of[name] = labels
            continue
        labels = {code: text for code, text in labels.items() if not isinstance(code, str)}
        for gap in metadata.missing_ranges.get(name, ()):
            labels = {c: text for c, text in labels.items() if not gap["lo"] <= c <= gap["hi"]}
        blanks = {code: "" for code, text in labels.items() if means_no_answer(text)}
        codes = sorted(c for c in labels.keys() - blanks if not _SPECIAL_CODE.fullmatch(str(c)))
        measure = metadata.variable_measure.get(name)
        if not _are_categories(codes, measure):
            # An unexplained code keeps its label, so that it cannot pass for a measurement.
            special = {c: labels[c] for c in labels.keys() - codes if -c not in codes}
            labels = {c: "0" if means_zero(text) else text for c, text in special.items()} | blanks
            notes += [f"{name}: read code {c:g} as 0" for c in labels if labels[c] == "0"]
        elif measure == "ordinal":
            labels |= blanks
            orders[name] = [labels[c] for c in sorted(labels) if c in codes or -c in codes]
        cells_of[name] = labels

    def blocks() -> Iterator[pa.Table]:
        for offset in count(0, size):
            frame, _ = _read(path, options, row_offset=offset, row_limit=size)
            columns = (_column(frame[n], cells_of.get(n), formats.get(n) or "") for n in names)
            yield make_block(range(offset + 1, offset + 1 + len(frame)), columns)
            if len(frame) < size or offset + size == metadata.number_rows:
                return

    wording = {name: text for name, text in metadata.column_names_to_labels.items() if text}
    return Source(names, blocks(), orders=orders, notes=notes, labels=wording)


def _are_categories(codes: list[float], measure: str | None) -> bool:
    """Whether labels name every answer, rather than the ends and middle of a numeric scale."""
    most_anchors = 3 if min(codes, default=0) <= 1 and measure != "nominal" else 2
    return len(codes) > most_anchors or any(code + 1 in codes for code in codes)


def _read(path: Path, options: ReadOptions, **arguments: Any) -> Any:
    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    try:
        # The library's own conversion fails on the whole file if one date is beyond year 9999.
        return read(path, encoding=options.encoding, disable_datetime_conversion=True, **arguments)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError):
        raise InputError(
            "not a readable SPSS or Stata file; it is damaged, has the wrong extension "
            f"or needs {setting('encoding')}"
        ) from None


def _column(values: pd.Series, labels: dict[Any, str] | None, display: str) -> pa.Array:
    for pattern, (unit, origin) in _CLOCKS.items():
        if re.match(pattern, display):
            seconds = (values.astype(float) * unit + (origin or 0)).clip(*_YEARS_1_TO_9999).round()
            kind = pa.timestamp("s") if origin else pa.duration("s")
            return pa.array(seconds.astype("Int64")).cast(kind)
    cells = pa.array(values, from_pandas=True)
    if not labels:
        return cells
    named = pa.array(values.map(labels).astype(object), pa.string(), from_pandas=True)
    return pc.coalesce(named, as_text(cells))
