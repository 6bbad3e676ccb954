"""The prior and the starting value of every hyperparameter, by name."""

import math
from dataclasses import dataclass

from poissa.model.arrays import Array
from poissa.model.families import Likelihood
from poissa.model.families.counts import NegativeBinomial
from poissa.model.families.hazard import LOADING_PARAMETERS, LOGIT_PARAMETERS
from poissa.model.response_kinds import MEASUREMENT, ResponseKind
from poissa.training.priors.densities import (
    Flat,
    Gamma,
    Hierarchical,
    InverseChiSquared,
    LogNormal,
    LogStudent,
    Prior,
    RootStudent,
)
from poissa.training.study.fitting import PriorSet


@dataclass(frozen=True)
class Hyperprior:
    prior: Prior | None  # None: fixed at its start
    start: float | Array  # one for all of a block's values, or one for each


def _around(mean: float, sd: float, mean_sd: float = 0.0) -> Hyperprior:
    return Hyperprior(LogNormal(mean, sd, mean_sd), math.exp(mean))


# Each predictor's hyperparameter is pulled towards those of the other predictors.
POOLED: dict[str, Hyperprior] = {
    "constant": Hyperprior(None, 10.0),
    "linear": _around(-3.5, 0.8, 1.5),
    "spline": _around(-7.0, 1.0, 1.2),
    "ranks": _around(-5.5, 1.5, 1.5),
    "polynomial": _around(-5.0, 1.0, 1.5),
    "length_scale": _around(1.0, 0.4, 0.6),
    "magnitude": _around(-1.0, 1.2),
    "weight": _around(-2.5, 0.7, 1.5),
    "dispersion": _around(0.0, 1.5),
    "stretch": _around(0.0, 0.25),
    "interactions": _around(-4.0, 1.5),
    **dict.fromkeys(LOADING_PARAMETERS, Hyperprior(LogStudent(0.2), 1.0)),
    **dict.fromkeys(LOGIT_PARAMETERS, Hyperprior(LogStudent(0.12), 1.0)),
}

# With few rows these hold a deviation near 0, which leaves one effect for each predictor.
DEVIATIONS: dict[str, Hyperprior] = {
    "constant": Hyperprior(None, 0.003),
    "linear": _around(-5.7, 1.5, 1.5),
    "ranks": _around(-6.7, 1.5, 1.5),
}

# Predictors explain little of absence, but may explain nearly all of a measurement.
_OF_MEASUREMENTS = {
    "linear": _around(-1.5, 1.5, 2.0),
    "spline": _around(-3.0, 2.5, 3.0),
    "polynomial": _around(-3.0, 2.0, 2.5),
    "length_scale": _around(0.3, 0.8, 1.2),
    "magnitude": _around(-0.5, 1.5),
    "ranks": _around(-3.0, 2.5, 3.0),
    "interactions": _around(-2.0, 2.0),
    "weight": _around(0.0, 1.5, 2.0),
}

# Kahilakoski (2011), appendix A; where it is silent, the defaults of GPstuff 4.7.
_APPENDIX_A = POOLED | {
    "constant": Hyperprior(RootStudent(1.0), 1.0),
    "linear": Hyperprior(Hierarchical(0.1, InverseChiSquared(0.01, 1.0)), 0.02),
    "magnitude": Hyperprior(RootStudent(4.0, 40.0), 0.5),
    "weight": Hyperprior(RootStudent(100.0), 1.0),
    "bias": Hyperprior(Flat(), 1.0),
    "dispersion": Hyperprior(Flat(), 10.0),
}
_SETS: dict[PriorSet, dict[str, Hyperprior]] = {
    "pooled": POOLED,
    "log-gaussian": _APPENDIX_A | {"length_scale": Hyperprior(LogNormal(1.6, math.sqrt(2)), 1.0)},
    "hierarchical": _APPENDIX_A
    | {"length_scale": Hyperprior(Hierarchical(0.2, InverseChiSquared(1.0, 1.0)), 1.0)},
}


def hyperprior(priors: PriorSet, name: str, default: float = 1.0) -> Hyperprior:
    """A hyperparameter that the set does not list gets a wide prior around its default."""
    return _SETS[priors].get(name, _around(math.log(default), 1.5))


def term_hyperprior(priors: PriorSet, name: str, kind: ResponseKind) -> Hyperprior:
    wider = _OF_MEASUREMENTS if (kind, priors) == (MEASUREMENT, "pooled") else {}
    return wider.get(name) or hyperprior(priors, name)


def family_hyperprior(priors: PriorSet, likelihood: Likelihood, name: str) -> Hyperprior:
    if priors != "pooled" and isinstance(likelihood, NegativeBinomial):
        return Hyperprior(Gamma(2.0, 0.1), 10.0)
    return hyperprior(priors, name, likelihood.parameters[name])
