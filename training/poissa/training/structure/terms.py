"""Structures: the terms of a latent function, and the priors of their hyperparameters."""

from dataclasses import replace

import numpy as np

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.model.kernels import KERNELS
from poissa.model.kernels.stationary import Matern52
from poissa.model.terms import Constant, Interactions, Linear, Process
from poissa.text import fold
from poissa.training.data.design import Design
from poissa.training.priors.hyperparameters import Block, Structure, TermPrior
from poissa.training.priors.hyperpriors import DEVIATIONS, Hyperprior, term_hyperprior
from poissa.training.structure.curves import curved_terms
from poissa.training.study import FittingSettings
from poissa.training.study.fitting import PriorSet

STRUCTURES = ("none", "linear", "spline", "ranks", "interactions", *KERNELS, "polynomial")
_INTERACTION_LENGTH = 1.5  # in sds of the inputs, averaged by their relevance
_DEVIATION_KNOTS, _DEVIATION_INPUTS = 2, 80
_ONE = np.zeros(1, dtype=int)


def build_structure(
    names: tuple[str, ...], design: Design, inputs: Array, priors: PriorSet
) -> Structure:
    """The sum of the named structures on some of the design's inputs."""

    def of(name: str) -> Hyperprior:
        return term_hyperprior(priors, name, design.data.kind)

    terms = [_constant(of("constant"))]
    if names == ("none",) or not len(inputs):
        return tuple(terms)
    tie = _by_question(design, inputs)
    # The network kernel has a linear part of its own (Kahilakoski 2011, section 9.5).
    if names != ("neural",):
        terms.append(_linear(design, inputs, of("linear")))
    knots = design.settings.knots
    for name, size in {
        "spline": knots,
        "ranks": knots,
        "polynomial": design.settings.degree - 1,
    }.items():
        if name in names:
            terms += curved_terms(name, design, inputs, of(name), size)
    if "interactions" in names and tie.max() > 0:
        terms.append(_interactions(design, inputs, of("interactions")))
    for kernel_type in (KERNELS[name] for name in names if name in KERNELS):
        ties = dict.fromkeys(kernel_type.shared, _ONE) | dict.fromkeys(kernel_type.per_input, tie)
        kernel = kernel_type(**{name: np.ones(len(shared)) for name, shared in ties.items()})
        blocks = tuple(Block(name, of(name), shared) for name, shared in ties.items())
        terms.append(TermPrior(Process(inputs, kernel, design.inducing_points[:, inputs]), blocks))
    return tuple(terms)


def _interactions(design: Design, inputs: Array, hyperprior: Hyperprior) -> TermPrior:
    relevance = design.relevance[inputs] / design.relevance[inputs].sum()
    lengths = _INTERACTION_LENGTH * design.input_sd[inputs] / np.sqrt(relevance)
    process = Process(inputs, Matern52(np.ones(1), lengths), design.relevant_points[:, inputs])
    tie = np.zeros(process.width, dtype=int)
    return TermPrior(
        Interactions(np.ones(len(tie)), process), (Block("variance", hyperprior, tie),)
    )


def with_deviations(structure: Structure, count: int, design: Design, inputs: Array) -> Structure:
    """`structure` for the first latent, and something plainer for `count` deviations from it.

    They have slopes and, if the first latent can bend, a gentle curve for each number; of very many
    inputs, only the most relevant do.
    """
    terms = [_constant(DEVIATIONS["constant"])]
    if len(structure) > 1:
        inputs = design.most_relevant(inputs, _DEVIATION_INPUTS)
        terms.append(_linear(design, inputs, DEVIATIONS["linear"]))
    if not all(isinstance(prior.term, Constant | Linear) for prior in structure):
        terms += curved_terms("ranks", design, inputs, DEVIATIONS["ranks"], _DEVIATION_KNOTS)
    return _by_latent(structure, *[tuple(terms)] * count)


def with_spread(
    structure: Structure,
    names: tuple[str, ...],
    design: Design,
    inputs: Array,
    settings: FittingSettings,
) -> Structure:
    """`structure` for the level's latent, and the same on fewer predictors for the spread's."""
    named, questionnaire = settings.spread_predictors, design.data.questionnaire
    if named is None:
        return structure
    known = [fold(name) for name in (*questionnaire.names, *questionnaire.unused)]
    if unknown := [name for name in named if fold(name) not in known]:
        raise InputError(f"fitting.spread_predictors: {unknown[0]} is not among the predictors")
    wanted = np.isin(design.encoding.question[inputs], [known.index(fold(name)) for name in named])
    of_spread = build_structure(names, design, inputs[wanted], settings.priors)
    return _by_latent(structure, of_spread)


def _by_latent(*structures: Structure) -> Structure:
    return tuple(
        replace(prior, latent=latent)
        for latent, priors in enumerate(structures)
        for prior in priors
    )


def _constant(hyperprior: Hyperprior) -> TermPrior:
    return TermPrior(Constant(np.ones(1)), (Block("variance", hyperprior, _ONE),))


def _linear(design: Design, inputs: Array, hyperprior: Hyperprior) -> TermPrior:
    block = Block("variance", hyperprior, _by_question(design, inputs))
    return TermPrior(Linear(np.ones(len(inputs)), inputs), (block,))


def _by_question(design: Design, inputs: Array) -> Array:
    """The inputs of one question, such as a category's indicators, share a hyperparameter."""
    return np.unique(design.encoding.question[inputs], return_inverse=True)[1]
