"""Fitting one candidate: its parts, their exposure, and the components that they make up."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from scipy.linalg import block_diag

from poissa.errors import InputError
from poissa.model import Model
from poissa.model.arrays import Array, blocks
from poissa.model.component import Component
from poissa.model.exposure import exposure_offset
from poissa.model.families import Family, Likelihood, Part
from poissa.model.latents import Latents
from poissa.model.terms import consecutive_spans
from poissa.reprs import brief_repr
from poissa.training.data.design import Design
from poissa.training.fitting.dirichlet import fit_dirichlet
from poissa.training.fitting.estimates import across_imputations
from poissa.training.fitting.family_estimates import family_estimates
from poissa.training.fitting.part import PartFit, fit_part
from poissa.training.fitting.recipe import DIRICHLET, Recipe
from poissa.training.structure.terms import build_structure, with_spread

_BLOCK_ROWS = 2000


@brief_repr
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
                structure = with_spread(
                    structure, recipe.structure, self.design, inputs, recipe.settings
                )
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
