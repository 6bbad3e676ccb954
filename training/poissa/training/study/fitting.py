"""The study's sections on how to fit: priors, inference, and dependence between rows."""

from typing import Literal, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, Field, model_validator

PriorSet: TypeAlias = Literal["pooled", "log-gaussian", "hierarchical"]
CoefficientPrior: TypeAlias = Literal["gaussian", "jeffreys", "zellner", "lasso"]
Standardisation: TypeAlias = Literal["2sd-nonbinary", "1sd-nonbinary", "2sd", "1sd", "none"]

MAX_SLOPES = 5
DEFAULT_KNOTS = 6


class StudySection(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class SdPrior(StudySection):
    """The prior on a standard deviation, in the units of the table."""

    prior: Literal["half-cauchy", "inverse-gamma", "inverse-wishart", "flat"] = "half-cauchy"
    scale: float | None = Field(default=None, gt=0)
    shape: float | None = Field(default=None, gt=0)  # of the inverse gamma
    degrees: float | None = Field(default=None, gt=0)  # of the inverse Wishart

    @model_validator(mode="after")
    def _belongs_to_prior(self) -> Self:
        for name, owner in (("shape", "inverse-gamma"), ("degrees", "inverse-wishart")):
            if getattr(self, name) and self.prior != owner:
                raise ValueError(f'only prior = "{owner}" takes {name}')
        if self.scale and self.prior == "flat":
            raise ValueError("a flat prior has no scale")
        return self


class RandomSettings(SdPrior):
    """A random intercept for each value of a column, and any slopes correlated with it."""

    slopes: tuple[str, ...] = Field(default=(), max_length=MAX_SLOPES)
    centred: bool = True  # the intercept is at the slopes' mean values, rather than at zero

    @model_validator(mode="after")
    def _is_proper(self) -> Self:
        if self.degrees and self.degrees <= len(self.slopes):
            raise ValueError("degrees must be more than the number of slopes")
        return self


class ErrorSettings(SdPrior):
    """Errors with covariance sd² exp(-distance / range)."""

    coordinates: tuple[str, ...] = Field(min_length=1, max_length=3)
    within: str | None = None  # rows with different values here are independent
    nugget: bool = True  # a Gaussian response also has independent noise


class SamplerSettings(StudySection):
    chains: int = Field(default=4, ge=2, le=16)
    warmup: int = Field(default=400, ge=20, le=100_000)
    draws: int = Field(default=600, ge=20, le=100_000)  # of each chain
    target_acceptance: float = Field(default=0.9, ge=0.5, lt=1)
    doublings: int = Field(default=1, ge=0, le=6)  # of a run that has not mixed
    components: int = Field(default=4, ge=1, le=20)  # that the draws are stored as


class DirichletSettings(StudySection):
    """The `[fitting.dp]` section."""

    mass: float | None = Field(default=None, ge=0.001, le=20)  # by default it is learned
    # G0, the Gaussian that each class's coefficients come from. Inputs are standardised.
    centre: Literal["learned", "zero"] = "learned"
    intercept_sd: float = Field(default=2.0, ge=0.001, le=100)
    slope_sd: float | None = Field(default=None, ge=0.001, le=100)  # by default 1 / √inputs
    chains: int = Field(default=4, ge=2, le=16)
    sweeps: int | None = Field(default=None, ge=20, le=100_000)  # of each chain, after warm-up
    doublings: int = Field(default=2, ge=0, le=6)  # of the sweeps, while the chains disagree
    components: int = Field(default=40, ge=1, le=100)  # posterior draws that a model stores


class FittingSettings(StudySection):
    priors: PriorSet = "pooled"
    inference: Literal["laplace", "ep", "mcmc"] = "laplace"
    hyperparameters: Literal["map", "integrate"] = "map"
    standardisation: Standardisation = "2sd-nonbinary"
    warp_skewed: bool = True
    imputations: int = Field(default=1, ge=1, le=20)
    exact_rows: int = Field(
        default=300, ge=0, le=3000
    )  # beyond it a GP is fitted through its points
    points: int = Field(default=64, ge=2, le=500)
    dp: DirichletSettings = DirichletSettings()
    knots: int = Field(default=DEFAULT_KNOTS, ge=2, le=300)  # of each predictor's spline
    degree: int = Field(default=3, ge=2, le=300)  # of each predictor's polynomial
    spread_predictors: tuple[str, ...] | None = None  # in a -varying family; by default, all
    dependence: Literal["declared", "independent"] = "declared"  # under [random] and [errors]
    coefficients: CoefficientPrior | None = None  # by default, shrunk by learned variances
    coefficient_sd: float | None = Field(default=None, gt=0, le=1e9)  # under "gaussian"
    intercept_sd: float | None = Field(default=None, gt=0, le=1e9)
    g: float | None = Field(default=None, gt=0, le=1e9)  # under "zellner"; by default, the rows
    noise: SdPrior | None = None  # of a continuous family
    mcmc: SamplerSettings = SamplerSettings()
