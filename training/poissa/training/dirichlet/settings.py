"""The `[fitting.dp]` section of the study file."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field


class DirichletSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    mass: float | None = Field(default=None, ge=0.001, le=20)  # by default it is learned
    # G0, the Gaussian that each class's coefficients come from. Inputs are standardised.
    centre: Literal["learned", "zero"] = "learned"
    intercept_sd: float = Field(default=2.0, ge=0.001, le=100)
    slope_sd: float | None = Field(default=None, ge=0.001, le=100)  # by default 1 / √inputs
    chains: int = Field(default=4, ge=2, le=16)
    sweeps: int | None = Field(default=None, ge=20, le=100_000)  # of each chain, after warm-up
    doublings: int = Field(default=2, ge=0, le=6)  # of the sweeps, while the chains disagree
    components: int = Field(default=40, ge=1, le=100)  # posterior draws that a model stores
