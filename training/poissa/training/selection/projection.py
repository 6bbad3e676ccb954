"""Which few questions come closest to a model that asks them all.

This is projection predictive selection on the latents (Catalina, Bürkner and Vehtari 2021). The
search fits the full model's latent values, not the days, which are far noisier.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from poissa.model import Model
from poissa.model.arrays import Array, blocks
from poissa.model.batch import Batch, Member
from poissa.model.families import PoissonMixture
from poissa.model.latents import Latents
from poissa.training.data.dataset import Dataset

_DRAWS = 20  # of a posterior that is stored as draws
_STEP = 1e-4  # of a latent, in a finite difference
_RIDGE = 1e-4  # a category's indicators are collinear
_BLOCK_ROWS = 1000


class Projection:
    """Least-squares fits of a reference model's latents at its training rows, on some questions."""

    def __init__(self, reference: Model, data: Dataset) -> None:
        self._model, self._groups = reference, data.dependence.group_questions
        components, encoding = reference.components, reference.encoding
        # A mixture's classes differ from draw to draw, so they cannot be averaged.
        mixture = isinstance(components[0].family, PoissonMixture)
        self._components = (
            components[:1] if mixture else components[:: -(-len(components) // _DRAWS)]
        )
        x = encoding.encode(data.answers.codes)
        # A number may bend at its terciles.
        self._bends = [
            (column, knot)
            for column in encoding.predictors.tolist()
            if len(np.unique(given := x[~np.isnan(x[:, column]), column])) > 2
            for knot in np.unique(np.quantile(given, [1 / 3, 2 / 3])).tolist()
        ]
        bent = np.array([column for column, _ in self._bends], dtype=np.intp)
        self._question = encoding.question[np.append(encoding.predictors, bent)]
        features, latents = self._features(data), self._ungrouped(data)
        self._centre, self._level = features.mean(axis=0), latents.mean(axis=1)
        features, centred = features - self._centre, latents.T - self._level
        self._gram = features.T @ features / len(data)
        self._gram += _RIDGE * np.diag(self._gram.diagonal() + _RIDGE)
        self._cross = features.T @ centred / len(data)
        self._variance = centred.T @ centred / len(data)
        self._information = self._mean_information(data)

    def search(self, budget: int, costs: Array, required: Sequence[int]) -> tuple[int, ...]:
        """The questions, in ascending order, that come closest at a cost of at most `budget`.

        Questions are added by their gain for each unit of cost. That can leave no room for a long
        scale, so the search also starts from each scale.
        """
        left = budget - costs[list(required)].sum()
        scales = np.setdiff1d(np.flatnonzero((costs > 1) & (costs <= left)), required).tolist()
        starts = [[*required], *([*required, scale] for scale in scales)]
        return tuple(sorted(max(self._forward(start, budget, costs) for start in starts)[1]))

    def log_densities(self, subsets: Sequence[Sequence[int]], data: Dataset) -> Array:
        """(subsets, n) of other rows' responses, with each subset's left-out questions integrated
        over."""
        fits = [self._fit(subset) for subset in subsets]
        scores, first = np.empty((len(subsets), len(data))), self._components[0]
        for block in blocks(len(data), _BLOCK_ROWS):
            rows = data.take(np.arange(len(data))[block])
            batch = Batch(self._model.questionnaire, self._model.encoding, rows.answers)
            full, features = self._latents(batch), self._features(rows) - self._centre
            of_groups = full.mean - self._ungrouped(rows) if self._groups else 0
            for index, (columns, slopes, unexplained) in enumerate(fits):
                mean = (self._level + features[:, columns] @ slopes).T + of_groups
                latents = Latents(mean, full.covariance + unexplained[..., None])
                member = Member(1.0, first.family, batch.exposed(first, latents))
                scores[index, block] = data.kind.score([member], batch, rows.y)[0]
        return scores

    def _forward(self, start: list[int], budget: int, costs: Array) -> tuple[float, list[int]]:
        """What a forward search from `start` explains, and its questions."""
        gram, cross, chosen, explained = self._gram, self._cross, list[int](), 0.0
        columns = {q: np.flatnonzero(self._question == q) for q in range(len(costs))}

        def gain(question: int) -> float:
            """Twice the mean fall in Kullback-Leibler divergence, to second order."""
            of_question = cross[columns[question]]
            block = gram[np.ix_(columns[question], columns[question])]
            return float(
                np.vdot(np.linalg.solve(block, of_question), of_question @ self._information)
            )

        while True:
            if len(chosen) < len(start):
                best = start[len(chosen)]
            else:
                affordable = np.flatnonzero(costs <= budget - costs[chosen].sum()).tolist()
                rates = {
                    q: gain(q) / costs[q] for q in affordable if q not in chosen and len(columns[q])
                }
                if not rates:
                    return explained, chosen
                best = max(rates, key=rates.__getitem__)
            chosen.append(best)
            explained += gain(best)
            # What remains of the other features and of the latents, given this question.
            new = columns[best]
            slopes = np.linalg.solve(gram[np.ix_(new, new)], gram[new]).T
            gram, cross = gram - slopes @ gram[new], cross - slopes @ cross[new]

    def _fit(self, questions: Sequence[int]) -> tuple[Array, Array, Array]:
        """The features used, their slopes (k, L), and the (L, L) covariance that they leave."""
        columns = np.flatnonzero(np.isin(self._question, questions))
        slopes = np.linalg.solve(self._gram[np.ix_(columns, columns)], self._cross[columns])
        return columns, slopes, self._variance - self._cross[columns].T @ slopes

    def _features(self, data: Dataset) -> Array:
        # A missing answer is at its mean: its conditional mean would bring in the other questions.
        x = np.nan_to_num(self._model.encoding.encode(data.answers.codes))
        bends = [np.maximum(x[:, column], knot) for column, knot in self._bends]
        return np.column_stack([x[:, self._model.encoding.predictors], *bends])

    def _latents(self, batch: Batch) -> Latents:
        each = [batch.latents(component) for component in self._components]
        mean = np.mean([latents.mean for latents in each], axis=0)
        second = [one.covariance + (one.mean - mean)[:, None] * (one.mean - mean) for one in each]
        return Latents(mean, np.mean(second, axis=0))

    def _ungrouped(self, data: Dataset) -> Array:
        """(L, n) the latents' means without random effects, which every subset keeps."""
        codes = data.answers.codes.copy()
        codes[:, self._groups] = np.nan
        batches = self._model.batches(replace(data.answers, codes=codes))
        return np.hstack([self._latents(batch).mean for _, batch in batches])

    def _mean_information(self, data: Dataset) -> Array:
        """(L, L) the latents' Fisher information, as the mean outer product of the rows' scores."""
        data = data.sample(2 * _BLOCK_ROWS, np.random.default_rng(0))
        batch = Batch(self._model.questionnaire, self._model.encoding, data.answers)
        family = self._components[0].family
        f = batch.exposed(self._components[0], self._latents(batch)).mean
        moved = [family.log_density(data.y, f + step[:, None]) for step in _STEP * np.eye(len(f))]
        scores = (np.array(moved) - family.log_density(data.y, f)) / _STEP
        return np.asarray(scores @ scores.T / len(data))
