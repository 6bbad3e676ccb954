"""Fitting families on one set of columns, each distinct part once."""

import numpy as np

from poissa.model.arrays import Array
from poissa.model.families import FAMILIES, Part
from poissa.model.families.bernoulli import Bernoulli
from poissa.model.families.inflated import ZeroInflated
from poissa.training.glm.basis import OrthonormalBasis, orthonormal_basis
from poissa.training.glm.diagnosis import GlmPartFit, diagnose
from poissa.training.glm.matrix import ModelMatrix
from poissa.training.glm.results import (
    INTERCEPT,
    REGULAR,
    Coefficient,
    Finding,
    GlmFit,
    GlmTerm,
    PartName,
    Problem,
)
from poissa.training.glm.search import search
from poissa.training.inference.maximum_likelihood import LogLikelihood


class GlmFitter:
    def __init__(
        self,
        matrix: ModelMatrix,
        chosen: Array,
        groups: tuple[str, ...] | None,
        clusters: list[Array],
    ) -> None:
        """`chosen` masks the matrix's columns; each of `clusters` labels rows that go together."""
        self._clusters = clusters
        self._matrix, self._groups = matrix, groups
        self._x = matrix.x if chosen.all() else matrix.x[chosen]
        terms = [term for term, used in zip(matrix.terms, chosen, strict=True) if used]
        # The intercept describes the reference levels.
        self._terms = [GlmTerm(INTERCEPT, rare=any(term.rare for term in terms)), *terms]
        self._bases: dict[int, OrthonormalBasis] = {}
        self._fits: dict[object, GlmPartFit] = {}

    def fit(self, name: str) -> GlmFit:
        family, y = FAMILIES[name], self._matrix.y
        parts = family.parts(np.sign(y) if name == "bernoulli" else y, np.arange(len(y)))
        fits = [self._fit_part(part) for part in parts]
        loglik, parameters = sum(fit.loglik for fit in fits), sum(len(fit.theta) for fit in fits)
        problems = tuple(problem for fit in fits for problem in fit.problems)
        coefficients = [
            Coefficient(label, term, *figures)
            for part, fit in zip(parts, fits, strict=True)
            for label, table in zip(
                _names(part),
                np.dstack(
                    [fit.estimates, fit.errors, fit.pooled_errors, fit.robust_errors, fit.degrees]
                ),
                strict=True,
            )
            for term, figures in zip(self._terms, table.tolist(), strict=True)
        ]
        log_dispersion = fits[-1].log_dispersion
        return GlmFit(
            family=name,
            groups=self._groups,
            loglik=loglik,
            parameters=parameters,
            aic=2 * (parameters - loglik),
            status="; ".join(dict.fromkeys(problem.finding for problem in problems)) or REGULAR,
            problems=problems,
            coefficients=tuple(coefficients),
            dispersion=float(np.exp(log_dispersion[0])) if log_dispersion else None,
            log_dispersion_se=log_dispersion[1] if log_dispersion else None,
        )

    def _fit_part(self, part: Part) -> GlmPartFit:
        # Among these families, a part's likelihood settles its rows and its response.
        if part.likelihood not in self._fits:
            wide = len(self._terms) > len(part.rows)
            self._fits[part.likelihood] = self._too_wide(part) if wide else self._maximise(part)
        return self._fits[part.likelihood]

    def _maximise(self, part: Part) -> GlmPartFit:
        basis, names = self._basis(part.rows), _names(part)
        offset = np.zeros((len(names), len(part.rows)))
        if self._matrix.log_exposure is not None and "count" in names:
            offset[names.index("count")] = self._matrix.log_exposure[part.rows]
        objective = LogLikelihood(part.likelihood, part.y, basis.columns, offset)
        found = search(objective, self._hints(part, basis))
        predictors = [term.predictor for term in self._terms]
        clusters = [labels[part.rows] for labels in self._clusters]
        return diagnose(objective, basis, found, names, predictors, clusters)

    def _hints(self, part: Part, basis: OrthonormalBasis) -> list[Array]:
        """An inflated model starts from its two relatives: the hurdle and the plain count."""
        if not isinstance(part.likelihood, ZeroInflated):
            return []
        count, y, rows = part.likelihood.count, part.y, part.rows
        plain = self._fit_part(count.parts(y, rows)[0]).theta
        gate = -self._fit_part(Bernoulli().parts(np.sign(y), rows)[0]).theta
        level = np.eye(basis.rank)[0]
        return [np.r_[gate, plain], np.r_[gate - 3 * level, plain], np.r_[-2 * level, plain]]

    def _basis(self, rows: Array) -> OrthonormalBasis:
        if len(rows) not in self._bases:
            every = len(rows) == self._x.shape[1]
            self._bases[len(rows)] = orthonormal_basis(
                self._x if every else self._x.take(rows, axis=1)
            )
        return self._bases[len(rows)]

    def _too_wide(self, part: Part) -> GlmPartFit:
        names, dispersions = _names(part), len(part.likelihood.parameters)
        unknown = np.full((len(names), len(self._terms)), np.nan)
        text = (
            f"{names[-1]} part: too few rows for {len(self._terms)} columns; use fewer predictors"
        )
        return GlmPartFit(
            np.nan,
            np.full(unknown.size + dispersions, np.nan),
            unknown,
            unknown,
            unknown,
            unknown,
            unknown,
            (np.nan, np.nan) if dispersions else None,
            (Problem(Finding.TOO_WIDE, text),),
        )


def _names(part: Part) -> list[PartName]:
    if isinstance(part.likelihood, ZeroInflated):
        return ["extra zero", "count"]
    return ["any absence" if isinstance(part.likelihood, Bernoulli) else "count"]
