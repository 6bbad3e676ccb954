"""Structures: the terms of a latent function, and the priors of their hyperparameters."""

from typing import TypeAlias

import numpy as np

from poissa.model.arrays import Array
from poissa.model.encoding import VALUE
from poissa.model.kernels import KERNELS
from poissa.model.privacy import MIN_PEOPLE
from poissa.model.terms import Constant, Linear, Process, Spline
from poissa.training.data.design import Design
from poissa.training.hyperparameters import Block, TermPrior
from poissa.training.prior_sets import belief
from poissa.training.study import PriorSet

Structure: TypeAlias = tuple[TermPrior, ...]

STRUCTURES = ("none", "linear", "spline", *KERNELS)
_SPLINE_KNOTS = 6
_ONE = np.zeros(1, dtype=int)


def build_structure(
    names: tuple[str, ...], design: Design, inputs: Array, priors: PriorSet
) -> Structure:
    """The sum of the named structures on some of the design's inputs."""
    terms = [
        TermPrior(Constant(np.ones(1)), (Block("variance", belief(priors, "constant"), _ONE),))
    ]
    if names == ("none",) or not len(inputs):
        return tuple(terms)
    # The inputs of one question, such as a category's indicators, share a hyperparameter.
    tie = np.unique(design.encoding.question[inputs], return_inverse=True)[1]
    # The network kernel has a linear part of its own (Kahilakoski 2011, section 9.5).
    if names != ("neural",):
        block = Block("variance", belief(priors, "linear"), tie)
        terms.append(TermPrior(Linear(np.ones(len(inputs)), inputs), (block,)))
    if "spline" in names:
        terms += _spline(design, inputs, priors)
    for kernel_type in (KERNELS[name] for name in names if name in KERNELS):
        ties = dict.fromkeys(kernel_type.shared, _ONE) | dict.fromkeys(kernel_type.per_input, tie)
        kernel = kernel_type(**{name: np.ones(len(own)) for name, own in ties.items()})
        blocks = tuple(Block(name, belief(priors, name), own) for name, own in ties.items())
        terms.append(TermPrior(Process(inputs, kernel, design.points[:, inputs]), blocks))
    return tuple(terms)


def _spline(design: Design, inputs: Array, priors: PriorSet) -> list[TermPrior]:
    questions, encoding = design.data.questionnaire.questions, design.encoding
    bendable = [questions[at].kind in ("numeric", "ordinal") for at in encoding.question[inputs]]
    inputs = inputs[np.array(bendable) & (encoding.level[inputs] == VALUE)]
    # The ends are the rounded means of the outermost people, never one person's answer.
    ordered = np.sort(design.people_inputs[:, inputs], axis=0)
    outermost = max(MIN_PEOPLE, len(ordered) // 50)
    low = np.floor(ordered[:outermost].mean(axis=0) * 10) / 10
    high = np.ceil(ordered[-outermost:].mean(axis=0) * 10) / 10
    if not len(inputs):
        return []
    tie = np.repeat(np.arange(len(inputs)), _SPLINE_KNOTS)
    term = Spline(np.ones(len(tie)), inputs, low, np.maximum(high, low + 0.1))
    return [TermPrior(term, (Block("variance", belief(priors, "spline"), tie),))]
