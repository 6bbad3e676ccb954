"""Training rows as model inputs, with what all candidates on those rows share."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from poissa.model.arrays import Array
from poissa.model.encoding import Encoding
from poissa.model.privacy import MIN_PEOPLE
from poissa.reprs import brief_repr
from poissa.training.data.dataset import Dataset
from poissa.training.data.encode import learn_encoding
from poissa.training.study import FittingSettings

LEARNING_ROWS = 50_000


@brief_repr
@dataclass(frozen=True)
class Design:
    data: Dataset
    settings: FittingSettings
    seed: int

    @cached_property
    def encoding(self) -> Encoding:
        return learn_encoding(self.sample, self.settings)

    def inputs(self, rows: Array, imputation: int = 0) -> Array:
        """(rows, d), with missing values at their conditional means or, if imputed often, drawn."""
        several = self.settings.imputations > 1
        if len(self.data) <= LEARNING_ROWS and not several:
            return self._all_inputs[rows]
        rng = np.random.default_rng([self.seed, imputation]) if several else None
        return self.encoding.impute(self.data.answers.codes[rows], rng)

    @cached_property
    def log_exposure(self) -> Array | None:
        declared, exposure = self.data.questionnaire.exposure, self.data.answers.exposure
        return (
            None if declared is None or exposure is None else np.log(exposure / declared.reference)
        )

    @cached_property
    def people_inputs(self) -> Array:
        """(people, d) each person's mean inputs."""
        people = self.sample.people
        sums = np.zeros((people.max() + 1, self._sample_inputs.shape[1]))
        np.add.at(sums, people, self._sample_inputs)
        return np.asarray(sums / np.bincount(people)[:, None])

    @cached_property
    def inducing_points(self) -> Array:
        """A GP's inducing points: the means of disjoint groups of similar people."""
        return self.group_means(lambda x: x)

    @cached_property
    def relevant_points(self) -> Array:
        """Inducing points whose groups are similar above all in the inputs that matter.

        The groups are as large as those of `inducing_points`: they differ by swapping people.
        """
        return self.group_means(
            lambda x: np.tanh(x / (2 * self.input_sd)) * np.sqrt(self.relevance)
        )

    def group_means(self, position: Callable[[Array], Array]) -> Array:
        """The mean inputs of disjoint groups of people who are near each other by `position`."""
        count = min(len(self.people_inputs) // MIN_PEOPLE, self.settings.points)
        x = self.people_inputs[:, : len(self.encoding.predictors)]
        return np.array([x[rows].mean(axis=0) for rows in _groups(position(x), max(count, 1))])

    @cached_property
    def input_sd(self) -> Array:
        """(predictors,)."""
        return np.asarray(self._sample_inputs[:, self.encoding.predictors].std(axis=0))

    @cached_property
    def relevance(self) -> Array:
        """(predictors,) roughly how much the response moves with each input.

        It is the size of the input's slope and bend in a ridge regression of the response's normal
        scores, with a floor of one standard error so that no input is left out.
        """
        _, level, counts = np.unique(self.sample.y, return_inverse=True, return_counts=True)
        n, z = len(level), self._sample_inputs[:, self.encoding.predictors] / self.input_sd
        scores = ndtri((counts.cumsum() - counts / 2) / n)[level]
        features = np.hstack([z, (z.clip(-2, 2) ** 2 - 1) / np.sqrt(2)])
        ridge = (10 + 0.02 * n) * np.eye(features.shape[1])
        weights = np.linalg.solve(
            features.T @ features + ridge, (scores - scores.mean()) @ features
        )
        return np.asarray(np.sqrt((weights.reshape(2, -1) ** 2).sum(axis=0) + 1 / n))

    def most_relevant(self, inputs: Array, count: int) -> Array:
        """Up to `count` of the inputs, in their order."""
        if len(inputs) <= count:
            return inputs
        return np.sort(inputs[np.argsort(-self.relevance[inputs], kind="stable")[:count]])

    @cached_property
    def sample(self) -> Dataset:
        """The rows that the encoding, the points and the knots are learned from."""
        return self.data.sample(LEARNING_ROWS, np.random.default_rng(self.seed))

    @cached_property
    def _all_inputs(self) -> Array:
        return self.encoding.impute(self.data.answers.codes)

    @cached_property
    def _sample_inputs(self) -> Array:
        if self.sample is self.data:
            return self._all_inputs
        return self.encoding.impute(self.sample.answers.codes)


def _groups(x: Array, count: int) -> list[Array]:
    """The rows of near-equal groups, from splitting again and again where x is widest."""
    if count == 1:
        return [np.arange(len(x))]
    centred = x - x.mean(axis=0)
    direction = np.ones(x.shape[1]) + np.arange(x.shape[1]) / x.shape[1]
    for _ in range(8):
        direction = centred @ direction @ centred
        direction /= np.abs(direction).max() + 1e-300
    order = np.argsort(np.round(centred @ direction, 9), kind="stable")
    halves = np.split(order, [len(x) * (count // 2) // count])
    return [
        half[rows]
        for half, share in zip(halves, (count // 2, count - count // 2), strict=True)
        for rows in _groups(x[half], share)
    ]
