"""A loaded model version, with all that belongs to it. A swap replaces this one object."""

from dataclasses import dataclass
from functools import cached_property

from poissa.model import Model
from poissa.server.monitor import Monitor
from poissa.server.shadow import Shadow


@dataclass(frozen=True, eq=False)
class Served:
    name: str
    version: int
    model: Model
    monitor: Monitor
    shadow: Shadow  # one for all versions of the model

    @cached_property
    def name_bytes(self) -> int:
        """The room that a list of all question names takes in a message."""
        return sum(len(name.encode()) + 4 for name in self.model.questionnaire.names)
