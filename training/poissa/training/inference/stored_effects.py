"""A posterior with random effects, rewritten as a stored component."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag, pinvh

from poissa.model.arrays import Array
from poissa.model.component import Component
from poissa.model.families import Likelihood
from poissa.model.groups import GroupEffect
from poissa.model.terms import Basis, Term, consecutive_spans
from poissa.training.inference.joint import Joint
from poissa.training.structure.effects import RandomEffect, effects_of, without_effects

MAX_OWN_WEIGHTS = 200  # past this many effects, their joint covariance is too large to store
_SLOTS = 32


def stored_component(likelihood: Likelihood, bases: tuple[Basis, ...], joint: Joint) -> Component:
    """Only the effects of kept groups enter it; all others are integrated out.

    Up to MAX_OWN_WEIGHTS effects become weights. The effects of a larger grouping are stored as
    regressions on the weights, so that the model grows in proportion to the groups.
    """
    spans = consecutive_spans([basis.width for basis in bases])
    effects = [effect for basis in bases for effect in effects_of(basis)]
    starts = [spans[-1].stop + s.start for s in consecutive_spans([e.size for e in effects])]
    kept = {
        index: starts[index] + effect.blocks[0][effect.kept > 0]
        for index, effect in enumerate(effects)
        if isinstance(effect, RandomEffect) and effect.kept.any()
    }
    shared, own_weights = np.arange(spans[-1].stop), {}
    for index in sorted(kept, key=lambda index: kept[index].size):
        if len(shared) + kept[index].size <= spans[-1].stop + MAX_OWN_WEIGHTS:
            own_weights[index] = len(shared) + np.arange(kept[index].size)
            shared = np.append(shared, kept[index])

    # Every stored weight is one of: the shared entries, the constant 1, or a new N(0, 1).
    mean, covariance = joint.mean[shared], joint.covariance(shared, shared)
    sources: list[Array] = []
    stored, new, numbered = [], 0, iter(enumerate(effects))
    for basis, span in zip(bases, spans, strict=True):
        terms: list[Term] = list(without_effects(basis).terms)
        sources.append(np.arange(span.start, span.stop))
        for index, effect in (next(numbered) for _ in effects_of(basis)):
            if not (index in kept and isinstance(effect, RandomEffect)):
                terms.append(effect.unnamed())
                continue
            if index in own_weights:
                source, loadings = own_weights[index], np.eye(kept[index].size)
            else:
                source = np.arange(len(shared) + 1)
                loadings = _regression(effect, joint, kept[index], shared, covariance)
            terms.append(term := _named(effect, loadings.reshape(*kept[index].shape, -1)))
            sources += [source, len(shared) + 1 + new + np.arange(term.width - len(source))]
            new += term.width - len(source)
        stored.append(Basis(tuple(terms)))
    source = np.concatenate(sources)
    mean = np.concatenate([mean, [1.0], np.zeros(new)])[source]
    covariance = block_diag(covariance, 0.0, np.eye(new))[np.ix_(source, source)]
    return Component(1.0, likelihood, tuple(stored), mean, covariance)


def _named(effect: RandomEffect, of_kept: Array) -> GroupEffect:
    """Every other level draws from the population, through the last q weights.

    A team's total knows them by that place, and gives each different label its own draw.
    """
    _, count, width = of_kept.shape
    loadings = np.zeros((1 + effect.level_count, count, width + count))
    loadings[1:, :, width:] = effect.root.lower
    loadings[effect.kept[effect.kept > 0]] = np.pad(of_kept, ((0, 0), (0, 0), (0, count)))
    return replace(effect.unnamed(), group_input=effect.group_input, loadings=loadings)


def _regression(
    effect: RandomEffect, joint: Joint, entries: Array, shared: Array, covariance: Array
) -> Array:
    """(groups, q, width) loadings on the shared entries, on the constant, and on new weights.

    What the shared entries leave of a group's effect must be one draw for all of its members, so
    it needs a weight. The groups take turns at a few, with random signs so that sums over many
    groups keep their variance (a count sketch: Charikar, Chen and Farach-Colton 2002).
    """
    groups, count = entries.shape
    cross = joint.covariance(entries.ravel(), shared).reshape(groups, count, -1)
    slopes = cross @ pinvh(covariance)
    constant = joint.mean[entries] - slopes @ joint.mean[shared]
    values, vectors = np.linalg.eigh(joint.block_covariances(entries) - slopes @ cross.mT)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (groups, 1, 1))
    slot = 1 + np.arange(groups) % (_SLOTS - 1)
    slot[effect.kept[effect.kept > 0] == effect.reference] = 0  # all are compared with this one
    rest = np.zeros((groups, count, _SLOTS, count))
    rest[np.arange(groups), :, slot] = signs * vectors * np.sqrt(np.maximum(values, 0))[:, None]
    return np.concatenate([slopes, constant[..., None], rest.reshape(groups, count, -1)], axis=2)
