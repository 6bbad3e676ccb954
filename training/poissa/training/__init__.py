"""Table in, fitted model and report out."""

from poissa.training.pipeline import Training, fit, train
from poissa.training.study import Study, read_study

__all__ = ["Study", "Training", "fit", "read_study", "train"]
