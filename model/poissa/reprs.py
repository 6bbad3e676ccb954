"""Reprs that show no one's data. Reprs end up in notebooks, logs and tracebacks."""

import dataclasses
from collections.abc import Sized
from typing import Any, TypeVar

T = TypeVar("T")


def brief_repr(cls: type[T]) -> type[T]:
    """Give a dataclass or named tuple a repr with the sizes of its fields, not their contents.

    Every class that holds rows needs it. Single numbers and strings are still shown, so they must
    not be personal.
    """
    cls.__repr__ = _repr  # type: ignore[method-assign]
    return cls


def _repr(self: Any) -> str:
    names = getattr(self, "_fields", None) or [field.name for field in dataclasses.fields(self)]
    fields = ", ".join(f"{name}={_outline(getattr(self, name))}" for name in names)
    return f"{type(self).__name__}({fields})"


def _outline(value: object) -> str:
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    shape = getattr(value, "shape", (len(value),) if isinstance(value, Sized) else ())
    size = " of " + "×".join(map(str, shape)) if shape else ""
    return f"<{type(value).__name__}{size}>"
