"""Sections to files."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from string import ascii_uppercase

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from poissa.tables import write_table
from poissa.training.report.blocks import Block, Figure, Folded, Section, Table
from poissa.training.report.svg import visible

AGGREGATES = (
    "This page holds aggregates only: every group, bar and point rests on at least 10 people."
)


def write_page(
    path: Path, title: str, subtitle: str, sections: Sequence[Section], *, brief: bool = False
) -> Path:
    """Write the page, and figures/ and tables/ beside it, replacing files of the same names.

    A `brief` page has no table of contents, numbers or file names.
    """
    for folder in ("figures", "tables"):
        (path.parent / folder).mkdir(parents=True, exist_ok=True)
    files: dict[int, str] = {}
    for block in _flattened(block for section in sections for block in section.blocks):
        if isinstance(block, Figure):
            files[id(block)] = name = _file_name("figures", block.name, "svg", files.values())
            (path.parent / name).write_text(block.drawing.render(block.title), encoding="utf-8")
        elif isinstance(block, Table):
            files[id(block)] = name = _file_name("tables", block.name, "csv", files.values())
            frame = pd.DataFrame(block.rows, columns=[field.key for field in block.columns])
            write_table(frame, path.parent / name)
    page = render_page(title, subtitle, sections, AGGREGATES, None if brief else files)
    path.write_text(page, encoding="utf-8")
    return path


def render_page(
    title: str,
    subtitle: str,
    sections: Sequence[Section],
    footer: str,
    files: Mapping[int, str] | None = None,
) -> str:
    """The HTML. `files` names each table's and figure's file, by the block's `id`."""
    body = [section for section in sections if section.blocks and not section.appendix]
    appendix = [section for section in sections if section.blocks and section.appendix]
    return (
        _templates()
        .get_template("page.html")
        .render(
            title=title,
            subtitle=subtitle,
            sections=[*enumerate(body, 1), *zip(ascii_uppercase, appendix, strict=False)],
            footer=footer,
            brief=files is None,
            file_of=lambda block: files[id(block)] if files else "",
        )
    )


def _flattened(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from _flattened(block.blocks) if isinstance(block, Folded) else [block]


def _file_name(folder: str, name: str, extension: str, taken: Iterable[str]) -> str:
    """A safe, unused file name. `name` may come from a user's column, so it is made plain."""
    plain = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    stem, taken = re.sub("[^a-z0-9]+", "-", plain)[:60].strip("-"), set(taken)
    suffixes = ("", *(f"-{number}" for number in range(2, len(taken) + 2)))
    names = (f"{folder}/{stem}{suffix}.{extension}" for suffix in suffixes)
    return next(name for name in names if name not in taken)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("poissa.training.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else visible(str(value)),
    )
    templates.filters["kind"] = lambda block: type(block).__name__
    return templates
