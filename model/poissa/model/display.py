"""Summaries that read well both in a terminal and in a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, fields
from html import escape
from typing import Any

import pandas as pd


def to_frame(kind: Any, records: Sequence[Any]) -> pd.DataFrame:
    """A row for each instance of the dataclass `kind`, and a column for each of its fields."""
    columns = [field.name for field in fields(kind)]
    return pd.DataFrame(map(astuple, records), columns=columns)


class Summary(str):
    """Text, which a notebook shows as HTML. Names from users' files stay text in both."""

    _html: str

    @classmethod
    def of(
        cls, title: str, facts: Mapping[str, str], tables: Mapping[str, pd.DataFrame]
    ) -> "Summary":
        """A title, labelled facts, and tables by their headings. Empty tables are left out."""
        text = [title, *(f"  {label}: {fact}" for label, fact in facts.items())]
        items = "".join(f"<li>{escape(line.strip())}</li>" for line in text[1:])
        html = [f"<p><strong>{escape(title)}</strong></p><ul>{items}</ul>"]
        style: dict[str, Any] = {"index": False, "na_rep": "", "float_format": "{:.4g}".format}
        for heading, table in tables.items():
            if len(table):
                text += ["", heading, table.to_string(**style)]
                html += [f"<p>{escape(heading)}</p>", table.to_html(escape=True, **style)]
        lines = "\n".join(text).split("\n")
        # A terminal would act on control characters.
        summary = cls("\n".join("".join(filter(str.isprintable, line)) for line in lines))
        summary._html = "".join(html)
        return summary

    def __repr__(self) -> str:
        return str(self)

    def _repr_html_(self) -> str:
        return self._html
