"""SPSS and Stata, with their value labels and missing codes."""

import re
from collections.abc import Generator, Iterator
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyreadstat

from poissa.errors import InputError
from poissa.tables.options import ReadOptions, setting
from poissa.tables.source import Source, check_width, make_block

_BLOCK_CELLS = 2_000_000
_NO_ANSWER_CODE = re.compile(r"(-?9+[789]|-[1789])(\.0)?")


def open_labelled(path: Path, options: ReadOptions) -> Source:
    _, metadata = _read(path, options, metadataonly=True)
    names = metadata.column_names
    check_width(len(names))
    size = _BLOCK_CELLS // max(len(names), 1)

    def frames(columns: list[str]) -> Iterator[pd.DataFrame]:
        for offset in count(0, size):
            frame, _ = _read(path, options, usecols=columns, row_offset=offset, row_limit=size)
            yield frame.set_axis(range(offset + 1, offset + 1 + len(frame)))
            if len(frame) < size or offset + size == metadata.number_rows:
                return

    labels = metadata.variable_value_labels
    unlabelled: dict[str, set[object]] = {name: set() for name in labels}
    for frame in frames(list(labels)) if labels else ():
        for name, codes in unlabelled.items():
            if len(codes) < 2:
                codes |= set(frame[name].dropna().unique()) - set(labels[name]) - {""}
    orders = {
        name: [labels[name][code] for code in steps]
        for name, codes in unlabelled.items()
        if not codes
        and metadata.variable_measure.get(name) == "ordinal"
        and len(steps := _steps(labels[name])) > 1
    }
    for name, codes in unlabelled.items():
        # A measurement, or a scale labelled at its ends, keeps its numbers. A code such as
        # 99 = "refused" keeps its label there, so that it cannot pass for a measurement.
        if len(codes) >= 2:
            labels[name] = {
                code: label
                for code, label in labels[name].items()
                if _NO_ANSWER_CODE.fullmatch(str(code))
            }

    def blocks() -> Generator[pa.Table, None, None]:
        for frame in frames(names):
            if len(frame):
                yield make_block(frame.index, (_column(frame[n], labels.get(n)) for n in names))

    return Source(names, blocks(), orders=orders)


def _steps(labels: dict[object, str]) -> list[float]:
    """The codes that follow on from the lowest; one set apart, as 9 is after 5, has no place."""
    codes = sorted(code for code in labels if isinstance(code, int | float) and code >= 0)
    return [code for at, code in enumerate(codes) if code == codes[0] + at]


def _read(path: Path, options: ReadOptions, **arguments: Any) -> tuple[Any, Any]:
    read = pyreadstat.read_dta if path.suffix.lower() == ".dta" else pyreadstat.read_sav
    try:
        frame, metadata = read(str(path), encoding=options.encoding, **arguments)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError):
        raise InputError(
            "not a readable SPSS or Stata file; it is damaged, has the wrong extension "
            f"or needs {setting('encoding')}"
        ) from None
    return frame, metadata


def _column(values: pd.Series, labels: dict[object, str] | None) -> pa.Array:
    cells = pa.array(values, from_pandas=True)
    if not labels:
        return cells
    named = pa.array(values.map(labels).astype(object), pa.string(), from_pandas=True)
    return pc.coalesce(named, cells.cast(pa.string()))
