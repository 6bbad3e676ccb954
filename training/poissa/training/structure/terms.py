"""Structures: the terms of a latent function, and the priors of their hyperparameters."""

from dataclasses import replace

import numpy as np

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.model.kernels import KERNELS
from poissa.model.terms import Constant, Linear, Process
from poissa.text import fold
from poissa.training.data.design import Design
from poissa.training.priors.hyperparameters import Block, Structure, TermPrior
from poissa.training.priors.hyperpriors import Hyperprior, term_hyperprior
from poissa.training.structure.curves import CURVES, curved_terms
from poissa.training.study import FittingSettings
from poissa.training.study.fitting import PriorSet

STRUCTURES = ("none", "linear", "spline", *KERNELS, "polynomial")
_ONE = np.zeros(1, dtype=int)


def build_structure(
    names: tuple[str, ...], design: Design, inputs: Array, priors: PriorSet
) -> Structure:
    """The sum of the named structures on some of the design's inputs."""

    def of(name: str) -> Hyperprior:
        return term_hyperprior(priors, name, design.data.kind)

    terms = [TermPrior(Constant(np.ones(1)), (Block("variance", of("constant"), _ONE),))]
    if names == ("none",) or not len(inputs):
        return tuple(terms)
    # The inputs of one question, such as a category's indicators, share a hyperparameter.
    tie = np.unique(design.encoding.question[inputs], return_inverse=True)[1]
    # The network kernel has a linear part of its own (Kahilakoski 2011, section 9.5).
    if names != ("neural",):
        block = Block("variance", of("linear"), tie)
        terms.append(TermPrior(Linear(np.ones(len(inputs)), inputs), (block,)))
    for name in (name for name in CURVES if name in names):
        terms += curved_terms(name, design, inputs, of(name))
    for kernel_type in (KERNELS[name] for name in names if name in KERNELS):
        ties = dict.fromkeys(kernel_type.shared, _ONE) | dict.fromkeys(kernel_type.per_input, tie)
        kernel = kernel_type(**{name: np.ones(len(shared)) for name, shared in ties.items()})
        blocks = tuple(Block(name, of(name), shared) for name, shared in ties.items())
        terms.append(TermPrior(Process(inputs, kernel, design.inducing_points[:, inputs]), blocks))
    return tuple(terms)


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
    return tuple(
        replace(prior, latent=latent)
        for latent, priors in enumerate((structure, of_spread))
        for prior in priors
    )
