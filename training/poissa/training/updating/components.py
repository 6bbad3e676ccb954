"""Each component of a model, moved to new rows: its weights first, and then its shape."""

from dataclasses import replace
from typing import cast

import numpy as np
from scipy.linalg import block_diag

from poissa.model import Model
from poissa.model.arrays import Array, blocks
from poissa.model.batch import Batch
from poissa.model.component import Component
from poissa.model.families import Likelihood, Part, PoissonMixture
from poissa.model.latents import Latents
from poissa.model.privacy import enough_people
from poissa.model.terms import consecutive_spans
from poissa.training.data.dataset import Dataset
from poissa.training.data.encode import learn_encoding
from poissa.training.inference.stored_effects import MAX_OWN_WEIGHTS
from poissa.training.structure.dependence import kept_groups, without_exposed_people
from poissa.training.study import FittingSettings
from poissa.training.updating.labels import with_own_weights
from poissa.training.updating.weights import LEVEL_SDS, PartRows, level_direction, moved_weights

_BLOCK_ROWS = 2000


def moved_model(model: Model, data: Dataset) -> Model:
    """The model after it has seen `data`. A stack keeps its members' weights."""
    if isinstance(model.components[0].family, PoissonMixture):
        return _with_moved_level(model, data)
    batch = Batch(model.questionnaire, model.encoding, data.answers)
    x = model.encoding.impute(common_answers(data).answers.codes)
    components = tuple(_moved(each, model, data, batch, x) for each in model.components)
    return replace(model, components=components)


def common_answers(data: Dataset) -> Dataset:
    """The rows, with every answer that would single out a few people replaced by the usual one.

    The change in such an answer's weight would give away those people's days.
    """
    encoding = learn_encoding(data, FittingSettings())
    codes = encoding.known_codes(data.answers.codes).copy()
    for index, question in enumerate(data.questionnaire.questions):
        column, given = codes[:, index], ~np.isnan(codes[:, index])
        if index in data.dependence.group_questions or not given.any():
            continue
        values, counts = np.unique(column[given], return_counts=True)
        usual = values[counts.argmax()]
        if index not in encoding.question:
            column[:] = usual if enough_people(data.people[column == usual]) else np.nan
        elif question.kind in ("binary", "categorical"):
            column[~given] = usual
    return replace(data, answers=replace(data.answers, codes=codes))


def _moved(component: Component, model: Model, data: Dataset, batch: Batch, x: Array) -> Component:
    latents = batch.exposed(component, batch.latents(component))
    factors = component.family.parts(data.y, np.arange(len(data)))
    spans = consecutive_spans([factor.likelihood.latent_count for factor in factors])
    factors = [without_exposed_people(factor, data) for factor in factors]
    parts = []
    for factor, span in zip(factors, spans, strict=True):
        weights = slice(component.spans[span][0].start, component.spans[span][-1].stop)
        posterior = component.mean[weights], component.covariance[weights, weights]
        part = Component(1.0, factor.likelihood, component.bases[span], *posterior)
        if enough_people(people := data.people[factor.rows]):
            inputs = _with_large_groups(x[factor.rows], model, data, factor.rows)
            rows = PartRows(factor.y, people, inputs, latents.mean[span, factor.rows])
            part = moved_weights(with_own_weights(part, inputs), rows)
        parts.append(part)
    moved = replace(
        component,
        family=component.family.with_parts([cast(Likelihood, part.family) for part in parts]),
        bases=tuple(basis for part in parts for basis in part.bases),
        mean=np.concatenate([part.mean for part in parts]),
        covariance=block_diag(*(part.covariance for part in parts)),
    )
    latents = batch.exposed(moved, batch.latents(moved))
    likelihoods = [
        _with_moved_shape(
            replace(factor, likelihood=cast(Likelihood, part.family)),
            Latents(latents.mean[span], latents.covariance[span, span]).take(factor.rows),
            data,
        )
        for factor, part, span in zip(factors, parts, spans, strict=True)
    ]
    return replace(moved, family=moved.family.with_parts(likelihoods))


def _with_large_groups(x: Array, model: Model, data: Dataset, rows: Array) -> Array:
    """The inputs of `rows`, naming only the groups that are large enough there to learn."""
    for grouping in data.dependence.groupings:
        groups, kept = kept_groups(grouping, data, rows)
        # Each may need weights of its own, and only so many can be stored.
        largest_first = np.argsort(-np.bincount(groups) * (kept > 0), kind="stable")
        kept[largest_first[MAX_OWN_WEIGHTS // (1 + len(grouping.slopes)) :]] = 0
        x[:, np.argmax(model.encoding.question == grouping.question)] = kept[groups]
    return x


def _with_moved_shape(factor: Part, latents: Latents, data: Dataset) -> Likelihood:
    people, max_days = data.people[factor.rows], data.questionnaire.response.max_days

    def marginal(likelihood: Likelihood) -> Array:
        pieces = (latents.take(rows) for rows in blocks(len(latents), _BLOCK_ROWS))
        total = sum(likelihood.pmf(piece, max_days).sum(axis=0) for piece in pieces)
        return np.asarray(total / len(latents))

    if not enough_people(people):
        return factor.likelihood
    return factor.likelihood.with_moved_shape(factor.y, people, marginal)


def _with_moved_level(model: Model, data: Dataset) -> Model:
    """A mixture has no factors to fit, so all its classes move by one shift, at its mode."""
    from scipy.optimize import minimize_scalar  # slow to import, and seldom needed

    variance = sum(chance * sd**2 for sd, chance in LEVEL_SDS.items())

    def shifted(shift: float) -> Model:
        components = (
            replace(each, mean=each.mean + shift * level_direction(each).sum(axis=0))
            for each in model.components
        )
        return replace(model, components=tuple(components))

    def loss(shift: float) -> float:
        scores = shifted(shift).log_scores(data.answers, data.y)[0]
        return float(shift**2 / (2 * variance) - scores.sum())

    return shifted(minimize_scalar(loss, bounds=(-3, 3), options={"xatol": 0.02}).x)
