"""Marks the dataclasses that a model file may hold."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

CLASS_OF_TAG: dict[str, type] = {}
TAG_OF_CLASS: dict[type, str] = {}


def stored(tag: str) -> Callable[[type[T]], type[T]]:
    """The tag and the field names are part of the file format: changing one needs a migration."""

    def register(cls: type[T]) -> type[T]:
        CLASS_OF_TAG[tag] = cls
        TAG_OF_CLASS[cls] = tag
        return cls

    return register
