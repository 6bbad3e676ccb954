"""How models and their versions are named."""

import re
from dataclasses import dataclass, field

from poissa.errors import PoissaError

CHAMPION = "champion"
CHALLENGER = "challenger"
DEFAULT_NAME = "sickness-absence"
DEFAULT_URI = f"models:/{DEFAULT_NAME}@{CHAMPION}"

_NAME = r"\w(?:[\w .-]{0,98}\w)?"
_URI = re.compile(rf"models:/({_NAME})(?:@([A-Za-z0-9_-]{{1,100}})|/([0-9]{{1,9}}))")


class RegistryError(PoissaError):
    """The store cannot be used, lacks what was asked for, or refuses a change."""


class NotRegisteredError(RegistryError):
    """The store answered, and has no such model, version or alias."""


class UnavailableError(RegistryError):
    """The store did not answer, failed, or refused access. Nothing is known of what it holds."""


@dataclass(frozen=True)
class ModelVersion:
    """A version by its number. From `resolve`, it also knows the run that made it.

    A store that is restored or rebuilt gives its numbers out again, so two versions that are
    known to come from different runs are not equal.
    """

    name: str
    version: int
    run_id: str = field(default="", compare=False, repr=False)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ModelVersion):
            return NotImplemented
        return self.uri == other.uri and len({self.run_id, other.run_id} - {""}) < 2

    @property
    def uri(self) -> str:
        return f"models:/{self.name}/{self.version}"

    def __str__(self) -> str:
        return f"{self.name} version {self.version}"


def check_name(name: str) -> None:
    if not re.fullmatch(_NAME, name):
        raise RegistryError(
            "a model's name is up to 100 letters, digits, spaces, dots and hyphens, "
            "with a letter or digit at each end"
        )


def parse_uri(uri: str) -> tuple[str, str | int]:
    """The model's name, and the alias or version number that the URI asks for."""
    if not (match := _URI.fullmatch(uri)):
        raise RegistryError(
            f"a model URI has the form {DEFAULT_URI} or {ModelVersion(DEFAULT_NAME, 3).uri}"
        )
    name, alias, number = match.groups()
    return name, alias or int(number)
