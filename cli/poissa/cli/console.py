"""Printing for every command: results on standard output, messages on standard error."""

import dataclasses
import json
import math
import re
from collections.abc import Mapping
from datetime import date
from pathlib import PurePath
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

# Control characters, which start escape codes, and those that reorder text from right to left.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]


def printable(text: object) -> str:
    """The text with anything that a terminal would act on spelled out."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


class _PlainConsole(Console):
    """Strings, table cells included, are shown as they are. For colour, pass a style or Text."""

    def __init__(self, *, stderr: bool) -> None:
        super().__init__(stderr=stderr, markup=False, emoji=False, highlight=False)

    def render_str(self, text: str, **settings: Any) -> Text:
        return super().render_str(printable(text), **settings)


results = _PlainConsole(stderr=False)
messages = _PlainConsole(stderr=True)


def say(message: object, style: str | None = None) -> None:
    """A message on standard error, never wrapped, so that paths can be copied."""
    messages.print(str(message), style=style, soft_wrap=True)


def warn(message: object) -> None:
    say(f"warning: {message}", "yellow")


def say_how_read(frame: Any) -> None:
    """What `poissa.tables` took for granted in reading a frame, such as its encoding."""
    for note in frame.attrs.pop("notes", ()):
        say(note)


def print_json(value: object) -> None:
    """Strict JSON on standard output: a number that is not finite becomes null."""
    print(json.dumps(jsonable(value), allow_nan=False), flush=True)


def jsonable(value: Any) -> Any:
    """The value as dictionaries, lists, text and finite numbers."""
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars, without importing it
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, date):
        return value.isoformat()
    return str(value) if isinstance(value, PurePath) else value
