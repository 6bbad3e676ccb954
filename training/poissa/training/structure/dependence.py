"""The effects of one part of a likelihood, with their priors."""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from poissa.errors import FitError, InputError
from poissa.model.arrays import Array
from poissa.model.encoding import VALUE
from poissa.model.families import Likelihood, Part
from poissa.model.groups import NO_INPUT
from poissa.model.privacy import enough, enough_people, people_per_class
from poissa.training.data.dataset import Dataset
from poissa.training.data.dependence import Grouping, Places
from poissa.training.data.design import Design
from poissa.training.priors.covariance import CovariancePrior, ErrorPrior
from poissa.training.priors.densities import Prior
from poissa.training.priors.hyperparameters import Block, TermPrior
from poissa.training.priors.hyperpriors import Hyperprior
from poissa.training.structure.effects import (
    MAX_LINKED,
    SHAPE,
    CorrelatedErrors,
    Effect,
    RandomEffect,
)

_START_SD = 0.5


def without_exposed_people(part: Part, data: Dataset) -> Part:
    """The part without any few people who alone lie outside the stored groups.

    At the mode a grouping's effects sum to a known value, so the stored effects would give those
    people's effects away.
    """
    for grouping in data.dependence.groupings:
        groups, kept = kept_groups(grouping, data, part.rows)
        outside = kept[groups] == 0
        if kept.any() and outside.any() and not enough_people(data.people[part.rows[outside]]):
            rest = replace(part, rows=part.rows[~outside], y=part.y[~outside])
            return without_exposed_people(rest, data)
    return part


def effect_priors(
    design: Design, rows: Array, x: Array, likelihood: Likelihood
) -> tuple[TermPrior, ...]:
    """Every latent has effects of its own, except a deviation or one that sets the spread."""
    dependence, unit = design.data.dependence, likelihood.unit
    pairs: list[tuple[Effect, Prior]] = []
    for grouping in dependence.groupings:
        effect = _random_effect(grouping, design, rows, x, unit)
        pairs.append((effect, CovariancePrior(grouping.settings, effect.units)))
    if places := dependence.places:
        errors = _correlated_errors(places, rows, unit)
        pairs.append((errors, ErrorPrior(CovariancePrior(places.settings, errors.units))))
    return tuple(
        TermPrior(
            effect,
            (
                Block(
                    SHAPE,
                    Hyperprior(prior, np.exp(effect.theta)),
                    np.arange(len(effect.theta)),
                    reported=True,
                ),
            ),
            0 if likelihood.spread_name or likelihood.deviation_names else None,
        )
        for effect, prior in pairs
    )


def kept_groups(grouping: Grouping, data: Dataset, rows: Array) -> tuple[Array, Array]:
    """Each row's group, numbered afresh, and each group's input value if it is stored, else 0."""
    _, first, groups = np.unique(grouping.groups[rows], return_index=True, return_inverse=True)
    if grouping.question is None:
        return groups, np.zeros(len(first), dtype=np.intp)
    people, codes = data.people[rows], data.answers.codes[rows]
    headcount = people_per_class(groups, people, len(first))
    level = codes[first, grouping.question]
    named = level < len(data.questionnaire.questions[grouping.question].levels) - 1
    keep = named & (enough(headcount))
    for values in codes[:, list(grouping.slopes)].T:
        # A slope that rests on the few people who differ from the others describes them.
        order, sizes = np.lexsort((values, groups)), np.bincount(groups)
        median = values[order][np.cumsum(sizes) - sizes + sizes // 2]
        differs = ~np.isnan(values) & (values != median[groups])
        unusual = people_per_class(groups[differs], people[differs], len(first))
        keep &= (unusual == 0) | (enough(unusual))
    return groups, np.where(keep, level + 1, 0).astype(np.intp)


def _random_effect(
    grouping: Grouping, design: Design, rows: Array, x: Array, unit: float
) -> RandomEffect:
    encoding, questions = design.encoding, design.data.questionnaire.questions
    inputs = np.zeros(len(grouping.slopes), dtype=int)
    for index, slope in enumerate(grouping.slopes):
        found = np.flatnonzero((encoding.question == slope) & (encoding.level == VALUE))
        if not len(found):
            raise FitError(f"too few people differ in {questions[slope].name} for a slope on it")
        inputs[index] = found[0]
    shifts = encoding.centre[inputs] / encoding.scale[inputs] * (not grouping.settings.centred)
    groups, kept = kept_groups(grouping, design.data, rows)
    count, named = (
        1 + len(inputs),
        None if grouping.question is None else questions[grouping.question],
    )
    return RandomEffect(
        name=grouping.name,
        theta=np.append(np.full(count, np.log(_START_SD)), np.zeros(count * (count - 1) // 2)),
        units=unit / np.append(1.0, encoding.scale[inputs]),
        columns=groups * count + np.arange(count)[:, None],
        values=np.vstack([np.ones(len(x)), (x[:, inputs] + shifts).T]),
        blocks=(np.arange(len(kept) * count).reshape(-1, count),),
        slope_names=tuple(
            f"asinh({questions[slope].name} / {knee:g})" if knee else questions[slope].name
            for slope, knee in zip(grouping.slopes, encoding.knee[inputs], strict=True)
        ),
        slope_inputs=inputs,
        slope_shifts=shifts,
        group_input=int(np.argmax(encoding.question == grouping.question)) if named else NO_INPUT,
        level_count=len(named.levels) if named else 0,
        kept=kept,
        reference=int(named.reference) + 1 if named else 0,
    )


def _correlated_errors(places: Places, rows: Array, unit: float) -> CorrelatedErrors:
    located = np.column_stack([places.series[rows], places.coordinates[rows]])
    points, columns = np.unique(located, axis=0, return_inverse=True)
    _, starts, sizes = np.unique(points[:, 0], return_index=True, return_counts=True)
    if sizes.max() > MAX_LINKED or sizes @ sizes > 3 * MAX_LINKED**2:
        raise InputError(
            f"errors: too many times or places depend on each other (at most {MAX_LINKED:,} in a "
            "series); round the coordinates or set errors.within"
        )
    blocks = tuple(starts[sizes == size, None] + np.arange(size) for size in np.unique(sizes))
    distances = tuple(
        np.sqrt(sum((axis[block][..., None] - axis[block][:, None]) ** 2 for axis in points.T[1:]))
        for block in blocks
    )
    longest = max(float(apart.max()) for apart in distances)
    if not longest:
        raise FitError("no series of correlated errors has two times or places")
    nearest = [np.partition(apart, 1)[..., 1].ravel() for apart in distances if apart.shape[1] > 1]
    share = min(2 * float(np.median(np.concatenate(nearest))) / longest, 0.5)
    return CorrelatedErrors(
        name="Correlated errors",
        theta=np.array([np.log(_START_SD), logit(share)]),
        units=np.array([unit]),
        columns=columns.reshape(1, -1),
        values=np.ones((1, len(rows))),
        blocks=blocks,
        distances=distances,
        longest=longest,
    )
