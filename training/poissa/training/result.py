"""What `train` returns."""

from dataclasses import dataclass

from poissa.model import Model
from poissa.training.analysis.curves import Curve
from poissa.training.analysis.variables import VariableSelection
from poissa.training.data.dataset import Dataset
from poissa.training.selection.contest import HeldOut
from poissa.training.selection.leaderboard import Standing
from poissa.training.study import Study


@dataclass(frozen=True)
class Explanation:
    """What one fitted model says about the predictors."""

    model: Model  # with its comparisons
    curves: tuple[Curve, ...]
    variables: VariableSelection


@dataclass(frozen=True)
class Training:
    model: Model  # the one to register, unless its response is continuous
    study: Study
    data: Dataset
    leaderboard: tuple[Standing, ...]  # by refitted validation, best first
    held_out: tuple[HeldOut, ...]
    explanation: Explanation  # of the chosen model or, with `prune`, of the model before pruning
    pruned: Explanation | None  # with `prune`: of its refit, which the leaderboard also lists
    loo_leaderboard: tuple[Standing, ...]  # with the method "loo": fast LOO of every candidate
