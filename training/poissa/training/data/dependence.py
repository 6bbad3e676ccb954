"""How training rows depend on each other: their groups, and their times or places."""

from dataclasses import dataclass, replace

from poissa.model.arrays import Array
from poissa.reprs import brief_repr
from poissa.training.study.fitting import ErrorSettings, RandomSettings


@brief_repr
@dataclass(frozen=True)
class Grouping:
    name: str
    settings: RandomSettings
    groups: Array  # (n,) each row's group, by number
    question: int | None  # the one that names the groups large enough to store, if any are
    slopes: tuple[int, ...]  # questions


@brief_repr
@dataclass(frozen=True)
class Places:
    settings: ErrorSettings
    coordinates: Array  # (n, c)
    series: Array  # (n,) errors are correlated only within a series


@dataclass(frozen=True)
class Dependence:
    groupings: tuple[Grouping, ...] = ()
    places: Places | None = None

    def __bool__(self) -> bool:
        return bool(self.groupings or self.places)

    @property
    def group_questions(self) -> list[int]:
        return [grouping.question for grouping in self.groupings if grouping.question is not None]

    @property
    def slope_questions(self) -> set[int]:
        return {question for grouping in self.groupings for question in grouping.slopes}

    def take(self, rows: Array) -> "Dependence":
        places = self.places
        return Dependence(
            tuple(replace(grouping, groups=grouping.groups[rows]) for grouping in self.groupings),
            places and Places(places.settings, places.coordinates[rows], places.series[rows]),
        )
