"""Fitting one candidate: its parts, their exposure, and the components that they make up."""

import hashlib
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import cast

import numpy as np
from scipy.linalg import block_diag

from poissa.errors import InputError
from poissa.model import Model
from poissa.model.arrays import Array
from poissa.model.component import Component
from poissa.model.families import Family, Likelihood, Part
from poissa.model.latents import Latents
from poissa.model.terms import consecutive_spans
from poissa.reprs import brief_repr
from poissa.training.data.design import Design
from poissa.training.fitting.dirichlet import fit_dirichlet
from poissa.training.fitting.estimates.coefficients import spread_estimates
from poissa.training.fitting.estimates.intervals import across_imputations
from poissa.training.fitting.exposure import learn_exposure_slopes, pilot_spec, solved_offsets
from poissa.training.fitting.part import PartFit, fit_part
from poissa.training.fitting.spec import DIRICHLET, ModelSpec
from poissa.training.structure.terms import build_structure, with_deviations, with_spread

_EXPOSURE_ROWS = 20_000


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
    trial: bool = False  # its fits are only scored on held-out rows, so their search may stop early
    _parts: dict[Hashable, PartFit] = field(default_factory=dict)
    _slopes: dict[Hashable, Array] = field(default_factory=dict)

    def fit(self, spec: ModelSpec, estimates: bool = False) -> Fit:
        """With `estimates`, the model also lists its parameters, which costs a little more."""
        family = spec.family
        if DIRICHLET in spec.structure:
            return Fit(fit_dirichlet(self.design, spec), (), self._no_offset(family))
        with np.errstate(all="ignore"):
            offset, slopes = self._exposure(spec)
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
                slopes,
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
                part,
                structure,
                self.design,
                spec.settings,
                offset,
                imputation,
                estimates,
                self.trial,
            )
        return self._parts[key]

    def _no_offset(self, family: Family) -> Array:
        return np.broadcast_to(0.0, (family.latent_count, len(self.design.data)))

    def _exposure(self, spec: ModelSpec) -> tuple[Array, Array | None]:
        """(L, n) what exposure adds to each row's latents, and the slopes, if they are learned."""
        family, log_exposure = spec.family, self.design.log_exposure
        if log_exposure is None:
            return self._no_offset(family), None
        slopes = self._exposure_slopes(spec) if family.latent_count > 1 else None
        plain = np.outer(family.exposure_loading if slopes is None else slopes, log_exposure)
        if not log_exposure.any() or (slopes is None and family.takes_log_offset):
            return plain, slopes
        # The offsets that a forecast would use, by a first fit with the plain ones.
        first = replace(self._at_mode(spec, plain), exposure_slopes=slopes)
        return solved_offsets(first, self.design), slopes

    def _exposure_slopes(self, spec: ModelSpec) -> Array:
        """Learned by a linear model of the family, and shared by its structures."""
        structure = "none" if spec.structure == ("none",) else "linear"
        if (key := (spec.family_name, structure)) not in self._slopes:
            design = self.design
            if len(design.data) > _EXPOSURE_ROWS:
                rng = np.random.default_rng(design.seed)
                design = replace(design, data=design.data.sample(_EXPOSURE_ROWS, rng))
            fitter = self if design is self.design else Fitter(design)
            marginal = fitter._at_mode(pilot_spec(spec, "none"), fitter._no_offset(spec.family))
            fit = partial(fitter._at_mode, pilot_spec(spec, structure))
            self._slopes[key] = learn_exposure_slopes(marginal, design, fit)
        return self._slopes[key]

    def _at_mode(self, spec: ModelSpec, offset: Array) -> Component:
        """A fit with no sampling."""
        settings = spec.settings.model_copy(update={"hyperparameters": "map"})
        if settings.inference == "mcmc":
            settings = settings.model_copy(update={"inference": "laplace"})
        parts = self._fit_parts(replace(spec, settings=settings), offset, 0)
        return _joined(spec.family, [part.draws[0] for part in parts], 1.0)


def _joined(
    family: Family, parts: list[Component], weight: float, slopes: Array | None = None
) -> Component:
    return Component(
        weight,
        family.with_parts([cast(Likelihood, part.family) for part in parts]),
        tuple(basis for part in parts for basis in part.bases),
        np.concatenate([part.mean for part in parts]),
        block_diag(*(part.covariance for part in parts)),
        slopes,
    )
