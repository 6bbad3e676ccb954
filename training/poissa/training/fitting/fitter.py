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
from poissa.training.fitting.estimates.coefficients import spread_estimates
from poissa.training.fitting.estimates.intervals import across_imputations
from poissa.training.fitting.part import PartFit, fit_part
from poissa.training.fitting.spec import DIRICHLET, ModelSpec
from poissa.training.structure.terms import build_structure, with_deviations, with_spread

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

    def fit(self, spec: ModelSpec, estimates: bool = False) -> Fit:
        """With `estimates`, the model also lists its parameters, which costs a little more."""
        family, log_exposure = spec.family, self.design.log_exposure
        offset = np.broadcast_to(0.0, (family.latent_count, len(self.design.data)))
        if DIRICHLET in spec.structure:
            return Fit(fit_dirichlet(self.design, spec), (), offset)
        with np.errstate(all="ignore"):
            if log_exposure is not None:
                offset = family.exposure_loading[:, None] * log_exposure
                if not family.takes_log_offset:
                    offset = self._solved_offset(spec, offset, log_exposure)
            fits = [
                self._fit_parts(spec, offset, imputation, estimates)
                for imputation in range(spec.settings.imputations)
            ]
        draws = max(len(part.draws) for part in fits[0])
        components = tuple(
            _joined(
                family,
                [part.draws[index % len(part.draws)] for part in parts],
                1 / (draws * len(fits)),
            )
            for parts in fits
            for index in range(draws)
        )
        model = Model(spec.name, self.design.data.questionnaire, self.design.encoding, components)
        if estimates:
            listed = [[e for part in parts for e in part.estimates or ()] for parts in fits]
            model = replace(
                model, estimates=(*across_imputations(listed), *spread_estimates(model))
            )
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

    def _fit_parts(
        self, spec: ModelSpec, offset: Array, imputation: int, estimates: bool = False
    ) -> tuple[PartFit, ...]:
        parts = spec.family.parts(self.design.data.y, np.arange(len(self.design.data)))
        spans = consecutive_spans([part.likelihood.latent_count for part in parts])
        return tuple(
            self._fit_part(spec, part, span.start, offset[span], imputation, estimates)
            for part, span in zip(parts, spans, strict=True)
        )

    def _fit_part(
        self,
        spec: ModelSpec,
        part: Part,
        latent: int,
        offset: Array,
        imputation: int,
        estimates: bool,
    ) -> PartFit:
        source = self.design.encoding.question
        inputs = self.design.encoding.predictors
        if spec.questions is not None:
            wanted = spec.questions[latent % len(spec.questions)]
            inputs = inputs[np.isin(source[inputs], wanted)]
        key = (
            part.label,
            part.likelihood,
            spec.structure,
            spec.settings,
            tuple(inputs),
            imputation,
            # With exposure, a part's offset depends on the rest of its family.
            hashlib.sha256(offset.tobytes()).digest(),
        )
        if key not in self._parts or (estimates and self._parts[key].estimates is None):
            structure = build_structure(spec.structure, self.design, inputs, spec.settings.priors)
            if count := len(part.likelihood.deviation_names):
                structure = with_deviations(structure, count, self.design, inputs)
            if part.likelihood.spread_name:
                structure = with_spread(
                    structure, spec.structure, self.design, inputs, spec.settings
                )
            self._parts[key] = fit_part(
                part, structure, self.design, spec.settings, offset, imputation, estimates
            )
        return self._parts[key]

    def _solved_offset(self, spec: ModelSpec, plain: Array, log_exposure: Array) -> Array:
        """The offsets that a forecast would use, by a first fit with the plain ones."""
        settings = spec.settings.model_copy(update={"hyperparameters": "map"})
        if settings.inference == "mcmc":
            settings = settings.model_copy(update={"inference": "laplace"})
        parts = self._fit_parts(replace(spec, settings=settings), plain, 0)
        first = _joined(spec.family, [part.draws[0] for part in parts], 1.0)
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
