"""The settings that settle an ambiguous file."""

import re
from dataclasses import dataclass

from poissa.errors import InputError


def setting(name: str) -> str:
    """How a message names a setting: the flag and its twin in the study file."""
    return f"--{name.replace('_', '-')} ({name} under [file] in a study file)"


@dataclass(frozen=True)
class ReadOptions:
    """Each setting is taken from the file itself when left as None."""

    encoding: str | None = None
    separator: str | None = None  # one character, or "tab"
    decimal: str | None = None  # "." or ","
    header_row: int | str | None = None  # counted from 1; "1-2" for two rows, 0 for none
    sheet: str | int | None = None  # a name, or a position counted from 1

    def __post_init__(self) -> None:
        if self.separator in ("tab", r"\t"):
            object.__setattr__(self, "separator", "\t")
        if self.separator is not None and (
            len(self.separator) != 1 or not self.separator.isascii() or self.separator in '"\r\n\0'
        ):
            raise InputError(f"{setting('separator')} must be one character such as ';', or 'tab'")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"{setting('decimal')} must be '.' or ','")
        if self.header_row not in (None, 0, "0") and not self.header_rows:
            raise InputError(f"{setting('header_row')} counts from 1: give a row, or rows as 1-2")
        try:
            "".encode(self.encoding or "utf-8")
        except (LookupError, ValueError):
            raise InputError(f"{setting('encoding')} must name one, such as cp1252") from None

    @property
    def header_rows(self) -> range:
        span = re.fullmatch(r"([1-9]\d{0,5})(?:-(\d{1,6}))?", str(self.header_row))
        return range(int(span[1]), int(span[2] or span[1]) + 1) if span else range(0)
