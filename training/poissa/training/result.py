"""What `train` returns."""

from dataclasses import dataclass

import pandas as pd

from poissa.model import Model
from poissa.model.display import Summary, to_frame
from poissa.reprs import brief_repr
from poissa.training.analysis.curves import Curve
from poissa.training.analysis.variables import VariableSelection
from poissa.training.data.dataset import Dataset
from poissa.training.release import Release
from poissa.training.selection.choice import HeldOut
from poissa.training.selection.leaderboard import Standing
from poissa.training.selection.shortening import Shortening
from poissa.training.study import Study


@brief_repr
@dataclass(frozen=True)
class Explanation:
    """What one fitted model says about the predictors."""

    model: Model  # with its comparisons
    curves: tuple[Curve, ...]
    variables: VariableSelection


@dataclass(frozen=True)
class Training:
    """The chosen model and the evidence for it. `data`, `release` and `held_out` hold rows."""

    model: Model  # the one to register, unless its response is continuous
    study: Study
    data: Dataset  # every usable row
    release: Release  # those that the model and its evidence rest on
    leaderboard: tuple[Standing, ...]  # by refitted validation, best first
    held_out: tuple[HeldOut, ...]
    explanation: Explanation  # of the chosen model or, with `prune`, of the model before pruning
    pruned: Explanation | None  # with `prune`: of its refit, which the leaderboard also lists
    loo_leaderboard: tuple[Standing, ...]  # with the method "loo": fast LOO of every candidate
    shortening: Shortening | None = None  # with `max_questions`

    def leaderboard_frame(self, *, loo: bool = False) -> pd.DataFrame:
        """A row for each candidate, best first, and a column for each field of `Standing`.

        Args:
            loo: Give the fast leave-one-out standings, if the study asked for them.

        Example:
            >>> list(training.leaderboard_frame().columns[:3])
            ['name', 'status', 'cv_mlpd']
        """
        return to_frame(Standing, self.loo_leaderboard if loo else self.leaderboard)

    def __repr__(self) -> str:
        sizes = f"rows={len(self.data)}, candidates={len(self.leaderboard)}"
        return f"Training({self.model!r}, {sizes})"

    def _repr_html_(self) -> str:
        facts = {"Chosen": self.model.name, "Validation": str(self.model.validation)}
        board = self.leaderboard_frame()[["name", "status", "cv_mlpd", "gain", "gain_se", "weight"]]
        title = f"Training on {len(self.data):,} rows"
        return Summary.of(title, facts, {"Leaderboard": board})._repr_html_()
