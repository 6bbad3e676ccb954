"""The hyperparameters' posterior mode, by BFGS (Nocedal and Wright 2006, section 6.1).

SciPy's optimisers cannot back away from a point where inference fails, nor skip the gradient at
a rejected point, and both matter here.
"""

from typing import Protocol, TypeVar

import numpy as np

from poissa.errors import FitError
from poissa.model.arrays import Array

_MAX_ITERATIONS = 400
_LONGEST_STEP = (0.5, 2.0)  # in any one logarithm: twice the last step, within these limits
_STALLED_GAIN = 1.0  # in nats: a mode that rounding or a fold in the evidence hides is this close


class Point(Protocol):
    @property
    def theta(self) -> Array: ...

    @property
    def value(self) -> float: ...


P = TypeVar("P", bound=Point)


class Objective(Protocol[P]):
    def at(self, theta: Array, near: P) -> P:
        """FitError where it cannot be evaluated."""

    def gradient(self, point: P, /) -> Array: ...


def maximise(
    objective: Objective[P], state: P, inverse_hessian: Array, tolerance: float
) -> tuple[P, Array]:
    """Climb until the predicted gain is under `tolerance` nats.

    `inverse_hessian` guesses the inverse Hessian; the improved guess is returned beside the mode.
    """
    if not len(state.theta):
        return state, inverse_hessian
    gradient, first_guess, restarted = objective.gradient(state), inverse_hessian, False
    longest = _LONGEST_STEP[0]
    for _ in range(_MAX_ITERATIONS):
        direction = inverse_hessian @ gradient
        gain = float(gradient @ direction) / 2
        if gain < tolerance:
            return state, inverse_hessian
        step = direction * min(1.0, longest / np.abs(direction).max())
        better = _line_search(objective, state, gradient, step)
        if better is None:
            if gain < _STALLED_GAIN:
                return state, inverse_hessian
            if restarted:
                break
            inverse_hessian, restarted = first_guess / 10, True
            continue
        new_gradient = objective.gradient(better)
        inverse_hessian = _updated(
            inverse_hessian, better.theta - state.theta, gradient - new_gradient
        )
        longest = np.clip(2 * np.abs(better.theta - state.theta).max(), *_LONGEST_STEP)
        state, gradient = better, new_gradient
    raise FitError("the hyperparameters did not converge")


def _line_search(objective: Objective[P], start: P, gradient: Array, step: Array) -> P | None:
    for _ in range(10):
        slope = float(gradient @ step)
        try:
            state = objective.at(start.theta + step, start)
        except FitError:
            step = step / 4
            continue
        gain = state.value - start.value
        if gain > 1e-4 * slope:
            return state
        step = step * np.clip(slope / (2 * (slope - gain)), 0.1, 0.5)
    return None


def _updated(inverse_hessian: Array, step: Array, gradient_fall: Array) -> Array:
    curvature = float(step @ gradient_fall)
    if curvature < 1e-10:
        # The objective bends upwards along this step, so the next one may be longer.
        return np.asarray(
            inverse_hessian + np.outer(step, step) / (step @ np.linalg.solve(inverse_hessian, step))
        )
    pulled = inverse_hessian @ gradient_fall
    outer = np.outer(step, step * (1 + gradient_fall @ pulled / curvature) / 2 - pulled)
    return np.asarray(inverse_hessian + (outer + outer.T) / curvature)
