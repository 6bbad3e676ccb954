"""Named priors on linear coefficients and on a continuous response's noise."""

from dataclasses import replace

import numpy as np

from poissa.errors import FitError, InputError
from poissa.model.arrays import Array
from poissa.model.encoding import VALUE
from poissa.model.families import Likelihood
from poissa.model.families.gaussian import Continuous, Gaussian
from poissa.model.terms import Constant, Linear, RotatedLinear
from poissa.training.data.design import Design
from poissa.training.priors.covariance import CovariancePrior
from poissa.training.priors.densities import Lasso
from poissa.training.priors.hyperparameters import Block, Structure, TermPrior
from poissa.training.priors.hyperpriors import Hyperprior, family_hyperprior
from poissa.training.study import FittingSettings
from poissa.training.study.fitting import SdPrior

_VAGUE_SD, _FLAT_SD = 10.0, 100.0  # in standard units
_NO_NUGGET = 1e-3  # a noise sd, in standard units, that keeps the curvature finite


def parameter_hyperpriors(
    likelihood: Likelihood, settings: FittingSettings, nugget: bool = True
) -> dict[str, Hyperprior]:
    hyperpriors = {
        name: family_hyperprior(settings.priors, likelihood, name) for name in likelihood.parameters
    }
    noise, declared = likelihood.noise_name, settings.noise
    if declared is None and settings.coefficients in ("jeffreys", "zellner"):
        declared = SdPrior(prior="flat")
    if noise and declared:
        hyperpriors[noise] = Hyperprior(CovariancePrior(declared, np.array([likelihood.unit])), 1)
    if not nugget:
        if not isinstance(likelihood, Gaussian):
            raise InputError("errors.nugget: only the family gaussian can do without its own noise")
        hyperpriors["noise_sd"] = Hyperprior(None, _NO_NUGGET)
    return hyperpriors


def with_coefficient_prior(
    structure: Structure,
    design: Design,
    settings: FittingSettings,
    likelihood: Likelihood,
    y: Array,
    x: Array,
) -> Structure:
    """The structure with its intercept and linear term under the named prior, if one is named.

    A latent that sets the spread keeps the default prior.
    """
    if settings.coefficients is None:
        return structure
    if likelihood.spread_name and structure[0].latent is None:
        structure = tuple(replace(prior, latent=index) for index in (0, 1) for prior in structure)
    terms = []
    for prior in structure:
        if not prior.latent and isinstance(prior.term, Constant):
            sd = _FLAT_SD if settings.coefficients == "jeffreys" else _VAGUE_SD
            if settings.intercept_sd and settings.coefficients != "jeffreys":
                sd = settings.intercept_sd / likelihood.unit
            prior = replace(prior, blocks=(_fixed(np.array([sd**2])),))
        elif not prior.latent and isinstance(prior.term, Linear):
            inputs = _without_references(prior.term.inputs, design)
            slopes = _linear(inputs, design, settings, likelihood, y, x[:, inputs])
            prior = replace(slopes, latent=prior.latent)
        terms.append(prior)
    return tuple(terms)


def needs_jeffreys(structure: Structure, settings: FittingSettings, likelihood: Likelihood) -> bool:
    """A continuous family's information does not depend on its mean, so its prior stays flat."""
    if settings.coefficients != "jeffreys" or isinstance(likelihood, Continuous):
        return False
    linear = all(isinstance(prior.term, Constant | Linear) for prior in structure)
    if likelihood.latent_count > 1 or not linear:
        raise InputError(
            "for counts, the prior jeffreys takes the structure linear, no [random] or [errors], "
            "and a family with one latent in each part; use the prior gaussian"
        )
    return True


def _linear(
    inputs: Array,
    design: Design,
    settings: FittingSettings,
    likelihood: Likelihood,
    y: Array,
    x: Array,
) -> TermPrior:
    ones, noise = np.ones(len(inputs)), likelihood.noise_name
    term = Linear(ones, inputs)
    if settings.coefficients == "lasso":
        return TermPrior(
            term, (Block("variance", Hyperprior(Lasso(), 0.1), np.arange(len(ones)), noise),)
        )
    if settings.coefficients == "gaussian":
        sd = _VAGUE_SD * ones
        if settings.coefficient_sd:
            sd = settings.coefficient_sd * design.encoding.scale[inputs] / likelihood.unit
        return TermPrior(term, (_fixed(sd**2),))
    centred = x - x.mean(axis=0)
    values, vectors = np.linalg.eigh(centred.T @ centred)
    if values[0] <= 1e-10 * values[-1]:
        raise FitError(
            f"the prior {settings.coefficients} needs predictors that are not collinear, and fewer "
            "of them than rows; use gaussian or lasso"
        )
    if settings.coefficients == "jeffreys":
        return TermPrior(term, (_fixed(_FLAT_SD**2 * ones),))
    # N(0, g σ² (XᵀX)⁻¹) (Zellner 1986). In a GLM, 1 / σ² is one row's information with no
    # predictors (Sabanés Bové and Held 2011).
    variance = settings.g or float(len(y))
    if not noise:
        null = np.tile(likelihood.start(y)[:, None], len(y))
        variance /= max(-float(likelihood.jet(y, null).second[0, 0].mean()), 1e-3)
    rotated = RotatedLinear(ones, inputs, vectors / np.sqrt(values))
    return TermPrior(rotated, (_fixed(variance * ones, noise),))


def _fixed(variance: Array, scaled_by: str | None = None) -> Block:
    return Block("variance", Hyperprior(None, variance), np.arange(len(variance)), scaled_by)


def _without_references(inputs: Array, design: Design) -> Array:
    """Dummy coding: each category loses the indicator of its reference, or else its first."""
    encoding, questions = design.encoding, design.data.questionnaire.questions
    dropped = []
    for index in np.unique(encoding.question[inputs[encoding.level[inputs] != VALUE]]):
        indicators = inputs[encoding.question[inputs] == index]
        dropped.append(
            indicators[np.argmax(encoding.level[indicators] == questions[index].reference)]
        )
    return np.setdiff1d(inputs, dropped).astype(int)
