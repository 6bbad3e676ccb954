"""The search for the hyperparameters' posterior mode, from cheap approximations to dear ones."""

from contextlib import suppress
from dataclasses import dataclass, replace

from poissa.errors import FitError
from poissa.model.arrays import Array
from poissa.model.terms import Process
from poissa.training.inference.dense import DenseCovariance
from poissa.training.inference.hyperposterior import ENGINES, HyperparameterPosterior, State
from poissa.training.inference.laplace import Laplace
from poissa.training.inference.low_rank import LowRankCovariance
from poissa.training.inference.optimise import maximise
from poissa.training.inference.working_model import has_working_model, working_mode
from poissa.training.priors.hyperparameters import Hyperparameters

# In nats of log posterior for each thousand rows. The second costs under 0.001 of MLPD.
_TOLERANCE, _TRIAL_TOLERANCE = 0.01, 0.2
_PILOT_ROWS = 4000


@dataclass(frozen=True)
class Mode:
    target: HyperparameterPosterior  # with the approximation that the search ended on
    state: State
    covariance: Array  # of θ, as the optimiser estimated it


def find_mode(
    target: HyperparameterPosterior,
    exact: bool,
    inference: str,
    tolerance: float | None = None,
    trial: bool = False,
) -> Mode:
    """The mode under the engine `inference` and, if `exact`, the dense covariance.

    The search starts with `target`, which is low-rank Laplace: that is by far the cheapest, and
    leaves a dearer method few steps to take. A `tolerance`, in nats, asks for the mode itself;
    without one only forecasts matter, and for a `trial` on held-out rows only roughly.
    """
    y, offset, space = target.engine.y, target.engine.offset, target.space
    if _laplace_misleads(space, len(y)):
        target, inference = replace(target, engine=ENGINES["ep"](y, offset, 1e-3)), "ep"
        exact = False  # EP's many sweeps would each cost n³
    final = replace(
        target,
        engine=ENGINES[inference](y, offset),
        make_prior=DenseCovariance if exact else target.make_prior,
    )
    level = space.build(space.start)[0].start(y) - offset.mean(axis=1)
    theta, latents, covariance = space.start, offset + level[:, None], None
    thousands, low_rank = max(1, len(y) / 1000), target.make_prior is LowRankCovariance
    if (
        low_rank
        and not tolerance
        and isinstance(target.engine, Laplace)
        and has_working_model(space)
    ):
        with suppress(FitError):
            theta, latents, covariance = working_mode(target, latents)
    elif low_rank and len(y) > _PILOT_ROWS:
        # A pilot fit to every few rows finds the neighbourhood of the mode at a small cost.
        engine = replace(target.engine, y=y[::5], offset=offset[:, ::5])
        with suppress(FitError):
            pilot = replace(target, engine=engine, x=target.x[::5])
            theta = find_mode(pilot, False, "laplace", trial=True).state.theta
    tolerance = tolerance or thousands * (_TRIAL_TOLERANCE if trial else _TOLERANCE)
    rough = [(target, 10 * tolerance)] if exact or inference != "laplace" else []
    for stage, gain in (*rough, (final, tolerance)):
        try:
            state, covariance = _ascend(stage, theta, latents, covariance, gain)
        except FitError:
            if not isinstance(stage.engine, Laplace):
                raise
            stage = replace(stage, engine=replace(stage.engine, negative_share=0.25))
            state, covariance = _ascend(stage, theta, latents, covariance, gain)
        theta, latents = state.theta, state.posterior.mean
    assert covariance is not None
    return Mode(stage, state, covariance)


def _ascend(
    target: HyperparameterPosterior,
    theta: Array,
    latents: Array,
    covariance: Array | None,
    gain: float,
) -> tuple[State, Array]:
    start = target.at(theta, latents)
    if covariance is None:
        jet = start.likelihood.jet(target.engine.y, start.posterior.mean, parameters=True)
        covariance = target.space.guess_covariance(jet.first[len(latents) :])
    return maximise(target, start, covariance, gain)


def _laplace_misleads(space: Hyperparameters, rows: int) -> bool:
    """Whether the mean can follow the rows closely, under a density that rewards it without end."""
    likelihood, (basis, *_) = space.build(space.start)
    flexible = rows < 50 * basis.width or any(isinstance(term, Process) for term in basis.terms)
    return flexible and not likelihood.bounded
