"""Fitting one candidate: its parts, their exposure, and the components that they make up."""

import hashlib
import logging
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from threadpoolctl import threadpool_limits

from poissa.errors import InputError
from poissa.model import Model
from poissa.model.arrays import Array, blocks
from poissa.model.component import Component
from poissa.model.exposure import exposure_offset
from poissa.model.families import Family, Likelihood, Part
from poissa.model.families.bernoulli import Bernoulli
from poissa.model.latents import Latents
from poissa.model.privacy import MIN_PEOPLE, count_people
from poissa.model.terms import consecutive_spans
from poissa.training.data.dataset import Dataset, make_dataset
from poissa.training.data.design import Design
from poissa.training.data.encode import encoding_notes
from poissa.training.dirichlet.candidate import fit_dirichlet
from poissa.training.family_estimates import family_estimates
from poissa.training.mcmc.sampler import load_sampler
from poissa.training.mixed.columns import with_dependence, without_group_columns
from poissa.training.part_estimates import across_imputations
from poissa.training.part_fit import PartFit, fit_part
from poissa.training.recipe import DIRICHLET, Recipe, parse_recipe
from poissa.training.selection.candidates import with_preset
from poissa.training.spread import with_spread
from poissa.training.structures import build_structure
from poissa.training.study import Study, make_study

_BLOCK_ROWS = 2000


@dataclass(frozen=True)
class Fit:
    model: Model
    parts: tuple[PartFit, ...]  # of the first imputation
    offset: Array  # (L, n) what exposure added to each row's latents


@dataclass(frozen=True)
class Fitter:
    """Fits candidates to one design. Families that have a part in common fit it once."""

    design: Design
    _parts: dict[Hashable, PartFit] = field(default_factory=dict)

    def fit(self, recipe: Recipe) -> Fit:
        family, log_exposure = recipe.family, self.design.log_exposure
        offset = np.broadcast_to(0.0, (family.latent_count, len(self.design.data)))
        if DIRICHLET in recipe.structure:
            return Fit(fit_dirichlet(self.design, recipe), (), offset)
        with np.errstate(all="ignore"):
            if log_exposure is not None:
                offset = family.exposure_loading[:, None] * log_exposure
                if not family.takes_log_offset:
                    offset = self._solved_offset(recipe, offset, log_exposure)
            fits = [
                self._fit_parts(recipe, offset, at) for at in range(recipe.settings.imputations)
            ]
        draws = max(len(part.draws) for part in fits[0])
        components = tuple(
            _joined(
                family,
                [part.draws[at % len(part.draws)] for part in parts],
                1 / (draws * len(fits)),
            )
            for parts in fits
            for at in range(draws)
        )
        model = Model(recipe.name, self.design.data.questionnaire, self.design.encoding, components)
        of_parts = across_imputations([[e for part in own for e in part.estimates] for own in fits])
        # A part's estimates of the family's parameters also have intervals.
        others = [e for e in family_estimates(model) if not (of_parts and e.low is None)]
        model = replace(model, estimates=(*of_parts, *others))
        return Fit(model, fits[0], offset)

    def leave_one_out(self, fit: Fit) -> tuple[Family, Latents]:
        """Each training row's latents without that row, at the hyperparameters of the full fit."""
        if not fit.parts:
            raise InputError('this model has no fast LOO; use the validation method "kfold"')
        component = fit.model.components[0]
        rows = np.arange(len(self.design.data))
        latents = component.latents(self.design.inputs(rows)).shifted(fit.offset)
        spans = consecutive_spans([len(part.cavities.mean) for part in fit.parts])
        for part, span in zip(fit.parts, spans, strict=True):
            latents.mean[span, part.rows] = part.cavities.mean
            latents.covariance[span, span, part.rows] = part.cavities.covariance
        return component.family, latents

    def _fit_parts(self, recipe: Recipe, offset: Array, imputation: int) -> tuple[PartFit, ...]:
        parts = recipe.family.parts(self.design.data.y, np.arange(len(self.design.data)))
        spans = consecutive_spans([part.likelihood.latent_count for part in parts])
        return tuple(
            self._fit_part(recipe, part, span.start, offset[span], imputation)
            for part, span in zip(parts, spans, strict=True)
        )

    def _fit_part(
        self, recipe: Recipe, part: Part, latent: int, offset: Array, imputation: int
    ) -> PartFit:
        source = self.design.encoding.question
        inputs = self.design.encoding.predictors
        if recipe.questions is not None:
            wanted = recipe.questions[latent % len(recipe.questions)]
            inputs = inputs[np.isin(source[inputs], wanted)]
        key = (
            part.label,
            part.likelihood,
            recipe.structure,
            recipe.settings,
            tuple(inputs),
            imputation,
            # With exposure, a part's offset depends on the rest of its family.
            hashlib.sha256(offset.tobytes()).digest(),
        )
        if key not in self._parts:
            structure = build_structure(
                recipe.structure, self.design, inputs, recipe.settings.priors
            )
            if part.likelihood.spread_name:
                structure = with_spread(structure, recipe, self.design, inputs)
            self._parts[key] = fit_part(
                part, structure, self.design, recipe.settings, offset, imputation
            )
        return self._parts[key]

    def _solved_offset(self, recipe: Recipe, plain: Array, log_exposure: Array) -> Array:
        """The offsets that a forecast would use, by a first fit with the plain ones."""
        settings = recipe.settings.model_copy(update={"hyperparameters": "map"})
        if settings.inference == "mcmc":
            settings = settings.model_copy(update={"inference": "laplace"})
        parts = self._fit_parts(replace(recipe, settings=settings), plain, 0)
        first = _joined(recipe.family, [part.draws[0] for part in parts], 1.0)
        max_days, solved = self.design.data.questionnaire.response.max_days, np.empty_like(plain)
        for rows in blocks(len(log_exposure), _BLOCK_ROWS):
            latents = first.latents(self.design.inputs(np.arange(rows.start, rows.stop)))
            solved[:, rows] = exposure_offset(first.family, latents, log_exposure[rows], max_days)
        return solved


def _joined(family: Family, parts: list[Component], weight: float) -> Component:
    return Component(
        weight,
        family.with_parts([cast(Likelihood, part.family) for part in parts]),
        tuple(basis for part in parts for basis in part.bases),
        np.concatenate([part.mean for part in parts]),
        block_diag(*(part.covariance for part in parts)),
    )


def dataset_for(frame: pd.DataFrame, study: Study, recipes: list[Recipe]) -> Dataset:
    """The training data, with the response read as these candidates model it."""
    kinds = {(isinstance(r.family, Bernoulli), not r.family.counts) for r in recipes}
    if len(kinds) > 1:
        raise InputError(
            "bernoulli, count and continuous models score different things; train each alone"
        )
    any_only, continuous = kinds.pop()
    for recipe in recipes:
        if recipe.settings.inference == "mcmc":
            load_sampler()
        dependent = (study.random or study.errors) and recipe.settings.dependence == "declared"
        if dependent and DIRICHLET in recipe.structure:
            raise InputError(
                f"model {recipe.name} takes no [random] or [errors]; add :independent to its name"
            )
    plain = without_group_columns(study)
    data = make_dataset(frame, plain, any_only=any_only, continuous=continuous)
    sides = [data.y > 0] * (not continuous) + [data.y == 0] * any_only
    if any(count_people(data.people[side]) < MIN_PEOPLE for side in sides):
        raise InputError(
            f"column {study.response}: at least {MIN_PEOPLE} people must have some absence"
            f"{' and as many none' if any_only else ''}, or the model would describe those few"
        )
    return with_dependence(data, frame, study)


def fit(
    frame: pd.DataFrame,
    *,
    model: str = "hurdle-negbin/matern52",
    study: Study | None = None,
    **settings: Any,
) -> Model:
    """Fit one model, with no validation and no registry.

    `settings` are those of the study file: response, id, exposure, predictors, fitting, ...
    """
    if settings.get("prune"):
        raise InputError("prune compares two models, so it needs poissa.training.train")
    study = with_preset(study.updated(**settings) if study else make_study({}, **settings))
    recipe = parse_recipe(model, study.fitting)
    data = dataset_for(frame, study, [recipe])
    with threadpool_limits(1):
        design = Design(data, study.fitting, study.seed)
        for note in (*data.notes, *encoding_notes(data, design.encoding)):
            logging.getLogger("poissa").warning(note)
        return Fitter(design).fit(recipe).model
