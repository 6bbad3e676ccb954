"""The terms of a family's second latent, where that sets the spread."""

from dataclasses import replace

import numpy as np

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.model.questionnaire import fold
from poissa.training.data.design import Design
from poissa.training.recipe import Recipe
from poissa.training.structures import Structure, build_structure


def with_spread(structure: Structure, recipe: Recipe, design: Design, inputs: Array) -> Structure:
    """`structure` for the level, and the same on the spread's predictors for the spread."""
    named, questionnaire = recipe.settings.spread_predictors, design.data.questionnaire
    if named is None:
        return structure
    known = [fold(name) for name in (*questionnaire.names, *questionnaire.unused)]
    if unknown := [name for name in named if fold(name) not in known]:
        raise InputError(f"fitting.spread_predictors: {unknown[0]} is not among the predictors")
    wanted = np.isin(design.encoding.question[inputs], [known.index(fold(name)) for name in named])
    of_spread = build_structure(recipe.structure, design, inputs[wanted], recipe.settings.priors)
    return tuple(
        replace(prior, latent=latent)
        for latent, own in enumerate((structure, of_spread))
        for prior in own
    )
