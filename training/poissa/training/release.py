"""The release step, which hides any one person from a reader who holds two versions.

Exact figures of two tables that differ by one person differ by that person's answers. So each
version sets aside a secret random crowd of its own, among whom that person is lost. Covariances
and inducing points have so many entries that the crowd could be solved for; they also get noise.
docs/privacy.md says what this promises.
"""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from pandas.util import hash_array
from scipy.sparse.csgraph import connected_components

from poissa.model import Model
from poissa.model.arrays import Array
from poissa.model.component import Component
from poissa.model.encoding import Encoding
from poissa.model.privacy import common_classes, count_people, enough
from poissa.reprs import brief_repr
from poissa.training.data.dataset import Dataset
from poissa.training.data.design import LEARNING_ROWS, Design
from poissa.training.data.encode import learn_encoding
from poissa.training.study import FittingSettings

# The crowd's size, within two shares of the people. Setting aside a share q moves every figure by
# about √q of its standard error.
_CROWD, _CROWD_SHARES = 30, (0.02, 0.05)
# Means and shares of the answers tell far more about a person than a fit does, and a model hardly
# depends on them, so they get a larger crowd.
_NOT_DESCRIBED = 0.25
_COVARIANCE_DRAWS = 256  # a latent's sd is then right to 4%
_MOST_DRAWS = 20_000
_POINT_NOISE = 1.5  # times what swapping one person moves an inducing point by
_ROWS, _POINTS, _MATRICES = range(3)  # independent streams of the secret


@brief_repr
@dataclass(frozen=True)
class Release:
    """The rows that one version may rest on. It holds people's rows, and is never stored."""

    learned: Dataset  # the model, its scores and its report come from these alone
    described: Dataset  # some of those: centres, points, knots and the answers' shares
    secret: Array | None  # None for a model that is never registered, and so stays exact

    @classmethod
    def of(cls, data: Dataset, seed: int) -> "Release":
        """The same table and seed give the same release; any other table, an independent one."""
        if not data.kind.served:
            return cls(data, data, None)
        digests = _person_digests(data)
        # The table's fingerprint is another hash, so this cannot be derived from it.
        key = hashlib.sha256(f"release {seed} ".encode() + np.sort(digests).tobytes()).digest()
        secret = np.frombuffer(key, "<u4")
        rng = _stream(secret, _ROWS)
        # Drawn in the order of the digests, so that the order of the rows plays no part.
        lots = rng.permutation(len(digests))[digests.argsort(kind="stable").argsort()]
        lots = (lots[data.people] + 0.5) / len(digests)
        share = np.clip(_CROWD / len(digests), *_CROWD_SHARES)
        rows = _with_common_classes(data, lots > share, [1 + (data.y > 0)])
        learned, lowest = data.take(rows), max(_NOT_DESCRIBED, 1 - LEARNING_ROWS / len(data))
        rows = _with_common_classes(learned, lots[rows] > lowest, _answer_classes(learned))
        return cls(learned, learned.take(rows), secret)

    def asking(self, questions: Sequence[int]) -> "Release":
        return Release(
            self.learned.asking(questions), self.described.asking(questions), self.secret
        )

    def design(self, settings: FittingSettings, seed: int) -> Design:
        if self.secret is None:
            return Design(self.learned, settings, seed)
        return _ReleasedDesign(self.learned, settings, seed, self.described, self.secret)

    def blurred(self, model: Model) -> Model:
        """The model to register: its weights' covariances are those of a few posterior draws."""
        if self.secret is None:
            return model
        rng = _stream(self.secret, _MATRICES, len(self.learned))

        def blur(component: Component) -> Component:
            return replace(component, covariance=_blurred_weights(component, rng))

        return replace(model, components=tuple(map(blur, model.components)))


@brief_repr
@dataclass(frozen=True)
class _ReleasedDesign(Design):
    described: Dataset
    secret: Array

    @cached_property
    def sample(self) -> Dataset:
        return self.described

    @cached_property
    def encoding(self) -> Encoding:
        encoding = learn_encoding(self.described, self.settings)
        inputs = np.ix_(encoding.predictors, encoding.predictors)
        if not (count := len(encoding.predictors)):
            return encoding
        # One person is an eigenvalue of count / people, which this much noise drowns (Baik, Ben
        # Arous and Péché 2005).
        draws = np.clip(count_people(self.described.people) ** 2 // (2 * count), 4 * count, None)
        root = np.linalg.cholesky(np.linalg.inv(encoding.precision[inputs]))
        noise = _stream(self.secret, _MATRICES).standard_normal((count, min(draws, _MOST_DRAWS)))
        precision = encoding.precision.copy()
        precision[inputs] = np.linalg.inv(root @ _scatter(noise) @ root.T)
        return replace(encoding, precision=precision)

    def group_means(self, position: Callable[[Array], Array]) -> Array:
        points = super().group_means(position)
        noise = _stream(self.secret, _POINTS).standard_normal(points.shape)
        size = len(self.people_inputs) / len(points)
        return np.asarray(points + _POINT_NOISE / size * self.input_sd * noise)


def _stream(secret: Array, *purpose: int) -> np.random.Generator:
    return np.random.default_rng([*secret.tolist(), *purpose])


def _scatter(centred: Array) -> Array:
    return np.asarray(centred @ centred.T / centred.shape[1])


def _blurred_weights(component: Component, rng: np.random.Generator) -> Array:
    """Weights that are independent stay so, and one that no row has moved keeps its prior."""
    covariance = component.covariance
    if not covariance.any():
        return covariance
    draws = component.draw_weights(_COVARIANCE_DRAWS, rng) - component.mean[:, None]
    block = connected_components(covariance != 0, directed=False)[1]
    moved = component.mean != 0
    blurred = np.where((block[:, None] == block) & np.outer(moved, moved), _scatter(draws), 0)
    return np.where(np.outer(~moved, ~moved), covariance, blurred)


def _person_digests(data: Dataset) -> Array:
    """(people,) of each one's rows, whatever the columns' order and the levels' spelling."""
    columns = [data.y, *([] if data.answers.exposure is None else [data.answers.exposure])]
    for question, codes in zip(data.questionnaire.questions, data.answers.codes.T, strict=True):
        if question.kind in ("binary", "categorical"):
            # A level is known by its rows and their days, since its code depends on its name.
            level = np.nan_to_num(codes + 1).astype(np.intp)
            codes = np.bincount(level, data.y + 0.125)[level]
        columns.append(codes)
    rows = np.zeros(len(data), dtype=np.uint64)
    for values in columns:
        # Single precision, because files differ in the last digits that they keep.
        cells = hash_array(np.nan_to_num(values, nan=-0.123).astype(np.float32) + np.float32(0))
        rows += hash_array(cells ^ cells.sum())
    digests = np.zeros(data.people.max() + 1, dtype=np.uint64)
    np.add.at(digests, data.people, hash_array(rows))
    return digests


def _with_common_classes(data: Dataset, kept: Array, divisions: Iterable[Array]) -> Array:
    """The rows marked `kept`, and the people of any class that would otherwise fall under ten.

    A division gives each row's class, from 1, or 0 for none.
    """
    longest = np.bincount(data.people).max()
    for classes in divisions:
        count = int(classes.max()) + 1
        rows = np.bincount(classes, kept, count)[1:]
        if not enough(rows // longest).all():
            lost = common_classes(classes, data.people, count)
            lost &= ~common_classes(classes[kept], data.people[kept], count)
            lost[0] = False
            kept = kept | np.isin(data.people, data.people[lost[classes]])
    return np.flatnonzero(kept)


def _answer_classes(data: Dataset) -> Iterator[Array]:
    """For each predictor, the classes that need ten people if it is to have an effect."""
    for index, question in enumerate(data.questionnaire.questions):
        codes = data.answers.codes[:, index]
        if index in data.dependence.group_questions:
            continue
        if question.kind not in ("binary", "categorical"):
            codes = np.sign(np.abs(codes - question.reference))
        yield np.nan_to_num(codes + 1).astype(np.intp)
