"""From the candidates' trials to a choice, and to a figure that allows for the choosing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from poissa.errors import FitError
from poissa.model import Model
from poissa.model.arrays import Array
from poissa.reprs import brief_repr
from poissa.training.data.dataset import Dataset
from poissa.training.selection.folds import Split
from poissa.training.selection.leaderboard import Judge, Standing, ranked
from poissa.training.selection.paired import PairedComparer
from poissa.training.selection.stacking import choose, stack
from poissa.training.selection.trials import Trial


@brief_repr
@dataclass(frozen=True)
class HeldOut:
    """Rows, with the chosen model and the baseline as they were without those rows."""

    data: Dataset
    model: Model
    baseline: Model


class Choice:
    """The candidate or stack that wins, and a nested estimate of how well winners forecast."""

    def __init__(
        self,
        trials: list[Trial],
        baseline: Trial,
        data: Dataset,
        splits: list[Split],
        max_members: int,
        also_listed: Sequence[Trial] = (),
    ) -> None:
        self._listed, self._baseline, self._data = (*trials, *also_listed), baseline, data
        self._sound = sorted((t for t in trials if not t.failure), key=lambda t: t.spec.complexity)
        if not self._sound or baseline.failure:
            causes = dict.fromkeys(t.failure for t in (*trials, baseline) if t.failure)
            raise FitError(f"no candidate could be fitted: {'; '.join(causes)}")
        self.rows = np.concatenate([split.test for split in splits])
        self._scores = np.array([trial.log_density for trial in self._sound])
        tails = np.array([trial.tail for trial in self._sound])
        plain = sum(trial.spec.structure == ("none",) for trial in self._sound)
        weights = choose(self._scores, tails, max_members, plain)
        self.members = [
            (self._sound[index], float(weights[index])) for index in np.flatnonzero(weights)
        ]

        # Each group of held-out rows is scored by the choice that the other groups make.
        sizes = [len(split.test) for split in splits]
        self._split = np.repeat(np.arange(len(splits)), sizes)
        people = np.unique(data.people[self.rows], return_inverse=True)[1]
        self._group = self._split if len(splits) > 1 else people % 5
        self._choices = [
            choose(
                self._scores[:, self._group != index],
                tails[:, self._group != index],
                max_members,
                plain,
            )
            for index in np.unique(self._group)
        ]

    def chosen(self, name: str) -> Trial:
        """The trial of the whole procedure, selection and stacking included."""
        weights = np.array(self._choices)[self._group].T
        means = np.array([trial.mean_days for trial in self._sound])
        return replace(
            self.members[0][0],
            spec=replace(self.members[0][0].spec, name=name),
            log_density=np.log((weights * np.exp(self._scores)).sum(axis=0)),
            mean_days=(weights * means).sum(axis=0),
            seconds=sum(trial.seconds for trial, _ in self.members),
        )

    def standings(self, name: str) -> tuple[Standing, tuple[Standing, ...]]:
        """The standing of the whole procedure, and the leaderboard, which lists a stack too."""
        procedure, stacked = self.chosen(name), len(self.members) > 1
        judge = Judge(
            self._data.y[self.rows],
            PairedComparer(self._data.people[self.rows]),
            self._baseline.log_density,
            (procedure if stacked else self.members[0][0]).log_density,
        )
        weight = {trial.spec.name: weight for trial, weight in self.members}
        entrants = {trial.spec.name: trial for trial in (self._baseline, *self._listed)}
        standings = [judge.standing(trial, weight.get(key, 0.0)) for key, trial in entrants.items()]
        standing = judge.standing(procedure)
        return standing, ranked([standing, *standings] if stacked else standings)

    def held_out(self) -> tuple[HeldOut, ...]:
        pieces = []
        for group, weights in enumerate(self._choices):
            rows: Array = np.flatnonzero(self._group == group)
            split, members = self._split[rows[0]], np.flatnonzero(weights)
            model = stack([self._sound[index].models[split] for index in members], weights[members])
            data = self._data.take(self.rows[rows])
            # Numbered as in the whole table, so that the pieces can be counted together.
            data = replace(data, people=self._data.people[self.rows[rows]])
            pieces.append(HeldOut(data, model, self._baseline.models[split]))
        return tuple(pieces)
