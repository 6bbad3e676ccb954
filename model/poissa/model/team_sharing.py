"""What the members of a team share, as a variance of their total that does not average out.

They share the model's doubt about its weights, the effect of a unit that it has not learned, and
whatever else their team and their year bring.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from poissa.model.answers import TEAM, Answers
from poissa.model.arrays import Array, bounded_blocks, row_dots
from poissa.model.batch import Batch, Member
from poissa.model.component import Component
from poissa.model.encoding import GROUP
from poissa.model.groups import NO_INPUT, GroupEffect
from poissa.model.latents import Latents
from poissa.model.nodes import Nodes
from poissa.model.stored import stored
from poissa.reprs import brief_repr

if TYPE_CHECKING:
    from poissa.model.model import Model

_STEP = 0.05  # of a latent, in a finite difference


@stored("sharing")
@dataclass(frozen=True)
class Sharing:
    """How far a team and a year move expected days beyond the answers, as relative sds."""

    team_sd: float = 0.1
    year_sd: float = 0.05
    team_column: str = ""  # that the sd was learned from; with none, it is the default
    year_column: str = ""
    # With a random effect of that column: the least sd of a team whose effect was not learned.
    new_team_sd: float = 0.0


@brief_repr
@dataclass(frozen=True)
class Units:
    """Which records belong together, as (n,) numbers from 0."""

    teams: Array  # by the column that the sharing was learned from; without it, all are one team
    groups: Mapping[int, Array]  # by each input that names a random effect's groups
    team_input: int | None  # the one that comes from the teams' column

    @classmethod
    def of(cls, model: "Model", answers: Answers) -> "Units":
        names, column = model.questionnaire.names, model.sharing.team_column
        team = names.index(column) if column in names else TEAM
        inputs = np.flatnonzero(model.encoding.level == GROUP).tolist()
        input_of = dict(zip(model.encoding.question[inputs].tolist(), inputs, strict=True))
        groups = {input_of[question]: answers.units(question) for question in input_of}
        return cls(answers.units(team), groups, input_of.get(team))


class SharedVariance:
    """The sum, over pairs of different members, of the covariance of their days in one component.

    Each member's own variance is already in their pmf. Log expected days are taken as linear in
    what is shared, so a pair's covariance is mᵢ mⱼ (exp(cᵢⱼ) - 1), with cᵢⱼ that of the logs. The
    c are averaged over the team, and within each unit, so that no pair is ever formed.
    """

    def __init__(self, component: Component, units: Units) -> None:
        self._component, self._units = component, units
        self._columns = _population_columns(component)
        self._gradient = np.zeros(len(component.mean))  # of the total, in the weights
        self._self_pairs = 0.0  # the part of its quadratic form that pairs members with themselves
        self._days = np.zeros(2)  # their sum, and that of their squares
        self._movable = np.zeros(units.teams.max() + 1)  # each team's days that a factor can move
        self._movable_squares = 0.0
        # For each unit: its days, their squares, its gradients' squares, and then its gradient.
        self._by_unit = {
            group_input: np.zeros((units.groups[group_input].max() + 1, 3 + len(columns)))
            for group_input, columns in self._columns.items()
        }

    def add(self, rows: Array, batch: Batch, member: Member, days: Array) -> None:
        """Take in the records `rows`, whose expected days are `days`."""
        self._days += days.sum(), days @ days
        # As on a logit scale, days near their limit have little room to move.
        movable = days * (1 - days / (batch.max_days if batch.cap is None else batch.cap))
        np.add.at(self._movable, self._units.teams[rows], movable)
        self._movable_squares += float(movable @ movable)
        covariance = self._component.covariance
        if not covariance.any():
            return
        slopes = _log_slopes(member, batch)
        for part in bounded_blocks(len(batch), batch.node_counts * len(covariance)):
            gradients = _log_gradients(self._component, batch.nodes.take(part), slopes[part])
            self._add_gradients(rows[part], days[part], days[part, None] * gradients)

    def _add_gradients(self, rows: Array, days: Array, gradients: Array) -> None:
        for group_input, columns in self._columns.items():
            of_unit = gradients[:, columns]
            sums = np.column_stack([days, days**2, row_dots(of_unit, of_unit), of_unit])
            np.add.at(self._by_unit[group_input], self._units.groups[group_input][rows], sums)
            gradients[:, columns] = 0
        self._gradient += gradients.sum(axis=0)
        self._self_pairs += float(np.vdot(gradients @ self._component.covariance, gradients))

    def total(self, sharing: Sharing) -> float:
        pairs = self._days[0] ** 2 - self._days[1]
        if not pairs > 0:
            return 0.0
        doubt = self._gradient @ self._component.covariance @ self._gradient - self._self_pairs
        in_team = self._movable @ self._movable - self._movable_squares
        in_year = self._movable.sum() ** 2 - self._movable_squares
        covariances = [sharing.team_sd**2 * in_team + sharing.year_sd**2 * in_year]
        for group_input, sums in self._by_unit.items():
            within = np.maximum(sums[:, 0] ** 2 - sums[:, 1], 1e-12)
            linear = np.maximum(row_dots(sums[:, 3:], sums[:, 3:]) - sums[:, 2], 0)
            relative = np.expm1(np.minimum(linear / within, 20))
            if group_input == self._units.team_input:
                # A model takes its latents' effects as independent; real ones tend to go together.
                least = sharing.new_team_sd**2 - sharing.team_sd**2
                relative = np.maximum(relative, least * (linear > 0))
            covariances.append(within @ relative)
        log_ratio = max(doubt, 0) / pairs + np.log1p(np.maximum(covariances, 0) / pairs).sum()
        return float(pairs * math.expm1(min(log_ratio, 20)))


def _population_columns(component: Component) -> dict[int, list[int]]:
    """For each input that names units, the weights through which an unlearned unit draws.

    One stored set serves them all, though each unit's draw is independent of the others'.
    """
    columns: dict[int, list[int]] = {}
    for basis, span in zip(component.bases, component.spans, strict=True):
        for term, within in zip(basis.terms, basis.spans, strict=True):
            if isinstance(term, GroupEffect) and term.group_input != NO_INPUT:
                stop = span.start + within.stop
                last = range(stop - len(term.covariance), stop)
                columns.setdefault(term.group_input, []).extend(last)
    return columns


def _log_slopes(member: Member, batch: Batch) -> Array:
    """(n, L) derivatives of each record's log expected days in the means of its latents."""
    mean, covariance = member.latents.mean, member.latents.covariance
    count, n = mean.shape
    shifts = _STEP * np.eye(count, count + 1, 1)
    moved = Latents(
        (mean[:, None] + shifts[..., None]).reshape(count, -1), np.tile(covariance, count + 1)
    )
    cap = None if batch.cap is None else np.tile(batch.cap, count + 1)
    days = member.family.expected_outcomes(moved, batch.max_days, cap)[0].reshape(count + 1, n)
    logs = np.log(np.maximum(days, 1e-12))
    return np.asarray((logs[1:] - logs[0]).T / _STEP)


def _log_gradients(component: Component, nodes: Nodes, slopes: Array) -> Array:
    """(n, P) gradients of each record's log expected days in the weights.

    Nodes with more days count for more. So if a skipped question matters more than the model
    thinks, the days of all who skipped it rise together.
    """
    slopes = nodes.repeat(slopes)
    features = [basis.features(nodes.x)[0] for basis in component.bases]
    gradients = np.hstack(
        [phi * slope[:, None] for phi, slope in zip(features, slopes.T, strict=True)]
    )
    log_days = gradients @ component.mean[:, None]
    gradients *= 1 + log_days - nodes.repeat(nodes.average(log_days))
    return nodes.average(gradients)
