"""Sections of the study file: dependence between rows, priors on spreads, and the sampler."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

MAX_SLOPES = 5


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class SpreadPrior(Section):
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


class RandomSettings(SpreadPrior):
    """A random intercept for each value of a column, and any slopes correlated with it."""

    slopes: tuple[str, ...] = Field(default=(), max_length=MAX_SLOPES)
    centred: bool = True  # the intercept is at the slopes' mean values, rather than at zero

    @model_validator(mode="after")
    def _is_proper(self) -> Self:
        if self.degrees and self.degrees <= len(self.slopes):
            raise ValueError("degrees must be more than the number of slopes")
        return self


class ErrorSettings(SpreadPrior):
    """Errors with covariance sd² exp(-distance / range)."""

    coordinates: tuple[str, ...] = Field(min_length=1, max_length=3)
    within: str | None = None  # rows with different values here are independent
    nugget: bool = True  # a Gaussian response also has independent noise


class SamplerSettings(Section):
    chains: int = Field(default=4, ge=2, le=16)
    warmup: int = Field(default=400, ge=20, le=100_000)
    draws: int = Field(default=600, ge=20, le=100_000)  # of each chain
    target_acceptance: float = Field(default=0.9, ge=0.5, lt=1)
    doublings: int = Field(default=1, ge=0, le=6)  # of a run that has not mixed
    components: int = Field(default=4, ge=1, le=20)  # that the draws are stored as
