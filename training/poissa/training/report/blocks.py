"""What a page is made of. Every string is plain text, which the template escapes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from poissa.training.report.svg import Drawing


@dataclass(frozen=True)
class Field:
    """A column of a table."""

    key: str  # its name in the CSV file
    heading: str = ""  # with none, it is in the CSV file only
    style: str | Callable[[Any], str] | None = None  # a number's format; None for text

    @property
    def numeric(self) -> bool:
        return self.style is not None

    def show(self, value: Any) -> str:
        if value is None or (isinstance(value, float) and math.isnan(value)):
            return "–"
        if self.style is None or isinstance(value, str):
            return str(value)
        text = self.style(value) if callable(self.style) else format(value, self.style)
        return text.replace("-", "−")


@dataclass(frozen=True)
class Table:
    name: str  # of its file
    title: str  # with none, it is only a file
    columns: Sequence[Field]
    rows: Sequence[Sequence[Any]]
    caption: str = ""
    strong: Sequence[int] = ()  # rows to stress
    strong_column: int | None = None  # stress only this cell of them
    limit: int = 30  # rows on the page; the file has them all

    @property
    def fields(self) -> list[Field]:
        return [field for field in self.columns if field.heading]

    def cells(self) -> list[list[str]]:
        return [
            [
                field.show(cell)
                for field, cell in zip(self.columns, row, strict=True)
                if field.heading
            ]
            for row in self.rows[: self.limit]
        ]


@dataclass(frozen=True)
class Figure:
    name: str  # of its file
    title: str
    drawing: Drawing
    caption: str = ""


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Alert:
    text: str


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Facts:
    items: Sequence[tuple[str, str]]  # a term and its description


@dataclass(frozen=True)
class Tiles:
    items: Sequence[tuple[str, str]]  # a headline figure and what it is


@dataclass(frozen=True)
class Folded:
    """Detail that opens on a click."""

    summary: str
    blocks: Sequence["Block"]


# A string is a paragraph.
Block: TypeAlias = str | Heading | Alert | Bullets | Facts | Tiles | Table | Figure | Folded


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]  # with none, the section is left out
    appendix: bool = False  # for specialists; such sections come last, and are lettered
