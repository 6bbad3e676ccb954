"""What `fit_glms` returns."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from poissa.reprs import brief_repr

REGULAR = "regular"
INTERCEPT = "(Intercept)"

PartName: TypeAlias = Literal["count", "any absence", "extra zero"]
_MEASURES: dict[PartName, str] = {
    "count": "mean ratio of days",
    "any absence": "odds ratio of any absence",
    "extra zero": "odds ratio of an extra zero",
}


class Finding(StrEnum):
    SEPARATION = "separation"
    DISPERSION_ZERO = "boundary: dispersion 0"
    DISPERSION_INFINITE = "boundary: dispersion infinite"
    NO_INFLATION = "boundary: no inflation"
    SEVERAL_OPTIMA = "several optima"
    CONSTANT = "constant columns"
    COLLINEAR = "collinear columns"
    TOO_WIDE = "more columns than rows"
    NOT_CONVERGED = "not converged"


@dataclass(frozen=True)
class Problem:
    finding: Finding
    explanation: str  # names predictors, never levels


@dataclass(frozen=True)
class GlmTerm:
    """One column of the model matrix: a number, or one level against the reference level."""

    predictor: str
    level: str | None = None
    reference: str | None = None
    rare: bool = False  # it sets fewer than 10 people apart, so it is not to be shown or stored

    @property
    def label(self) -> str:
        versus = "" if self.level is None else f": {self.level} vs {self.reference}"
        return self.predictor + versus


@dataclass(frozen=True)
class Coefficient:
    """On the log or logit scale, per original unit. NaN where there is no finite estimate."""

    part: PartName
    term: GlmTerm
    estimate: float
    se: float  # by the model, as R reports it; too small if the family is wrong
    pooled_se: float  # that, scaled by the overdispersion of all rows and any effect of clustering
    robust_se: float  # by the sandwich
    df: float  # the degrees of freedom of `robust_se`

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The sandwich's t interval, or that of the pooled error where that is wider.

        A small group that happens to hold no long absence makes the sandwich too narrow.
        """
        upper = (1 + level) / 2
        reach = float(
            np.maximum(stdtrit(self.df, upper) * self.robust_se, ndtri(upper) * self.pooled_se)
        )
        return self.estimate - reach, self.estimate + reach


@brief_repr
@dataclass(frozen=True)
class GlmFit:
    family: str
    groups: tuple[str, ...] | None  # the predictor groups used; None if the study has none
    loglik: float  # at a boundary or under separation, the limit; NaN if nothing was fitted
    parameters: int
    aic: float
    status: str  # "regular", or the findings joined by "; "
    problems: tuple[Problem, ...]
    coefficients: tuple[Coefficient, ...]
    dispersion: float | None  # r in the variance μ + μ²/r; NaN at a boundary
    log_dispersion_se: float | None

    @property
    def name(self) -> str:
        return self.family if self.groups is None else f"{self.family} [{self.predictor_set}]"

    @property
    def predictor_set(self) -> str:
        return "all" if self.groups is None else " + ".join(self.groups) or "none"

    @property
    def shown(self) -> list[Coefficient]:
        """The coefficients that describe at least 10 people."""
        return [c for c in self.coefficients if not c.term.rare]

    def ratios(self) -> pd.DataFrame:
        """Mean ratios for the count part and odds ratios for a zero part, with intervals."""
        slopes = [c for c in self.shown if c.term.predictor != INTERCEPT]
        table = pd.DataFrame(
            [(c.part, _MEASURES[c.part], c.term.label) for c in slopes],
            columns=["part", "measure", "term"],
        )
        with np.errstate(over="ignore"):
            table["ratio"] = np.exp([c.estimate for c in slopes])
            for percent in (68, 95):
                limits = np.exp([c.interval(percent / 100) for c in slopes]).reshape(-1, 2)
                table[f"low{percent}"], table[f"high{percent}"] = limits.T
        return table


@brief_repr
@dataclass(frozen=True)
class GlmTable:
    response: str
    rows: int
    dropped_rows: int
    predictors: tuple[str, ...]
    models: tuple[GlmFit, ...]  # each family with all the predictors
    increments: tuple[GlmFit, ...]  # each family with no group, the first, the first two, ...
    best: GlmFit | None  # None if no model could be fitted
    notes: tuple[str, ...]

    def summary(self) -> pd.DataFrame:
        """A row for each fit."""
        return pd.DataFrame(
            [
                (fit.family, fit.predictor_set, fit.parameters, fit.loglik, fit.aic, fit.status)
                for fit in self.increments or self.models
            ],
            columns=["family", "predictors", "parameters", "loglik", "aic", "status"],
        )
