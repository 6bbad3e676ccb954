"""The candidates side by side."""

import math
from dataclasses import dataclass

import numpy as np

from poissa.model.arrays import Array
from poissa.reprs import brief_repr
from poissa.training.selection.paired import PairedComparer
from poissa.training.selection.trials import Trial


@dataclass(frozen=True)
class Standing:
    """One candidate's held-out figures; NaN if it failed."""

    name: str
    status: str  # "ok", or "failed: " and the cause
    cv_mlpd: float = math.nan
    mse: float = math.nan
    gain: float = math.nan  # in MLPD, over the baseline
    gain_se: float = math.nan
    behind: float = math.nan  # in MLPD, the chosen model
    behind_se: float = math.nan
    p_chosen_better: float = math.nan  # by the Bayesian bootstrap
    weight: float = 0.0  # in the chosen model
    seconds: float = math.nan


@brief_repr
@dataclass(frozen=True)
class Judge:
    """Compares scores on one set of held-out rows."""

    y: Array
    comparer: PairedComparer
    baseline: Array  # log densities
    chosen: Array

    def standing(self, trial: Trial, weight: float = 0.0) -> Standing:
        if trial.failure:
            return Standing(trial.spec.name, f"failed: {trial.failure}", seconds=trial.seconds)
        gain = self.comparer.compare(trial.log_density - self.baseline)
        behind = self.comparer.compare(self.chosen - trial.log_density)
        return Standing(
            name=trial.spec.name,
            status="ok",
            cv_mlpd=float(trial.log_density.mean()),
            mse=float(np.mean((trial.mean_days - self.y) ** 2)),
            gain=gain.mean,
            gain_se=gain.se,
            behind=behind.mean,
            behind_se=behind.se,
            p_chosen_better=behind.p_positive,
            weight=weight,
            seconds=trial.seconds,
        )


def ranked(standings: list[Standing]) -> tuple[Standing, ...]:
    return tuple(sorted(standings, key=lambda s: math.inf if s.status != "ok" else -s.cv_mlpd))
