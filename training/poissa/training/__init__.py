"""Table in, fitted model and report out."""

from typing import TYPE_CHECKING, Any

from poissa.training.pipeline import fit, train
from poissa.training.result import Training
from poissa.training.study import Study, read_study
from poissa.training.updating import Update, update

if TYPE_CHECKING:
    from poissa.training.estimator import AbsenceRegressor

__all__ = [
    "AbsenceRegressor",
    "Study",
    "Training",
    "Update",
    "fit",
    "read_study",
    "train",
    "update",
]


def __getattr__(name: str) -> Any:
    # scikit-learn is slow to import, and no command needs it.
    if name == "AbsenceRegressor":
        from poissa.training.estimator import AbsenceRegressor

        return AbsenceRegressor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
