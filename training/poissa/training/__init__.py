"""Table in, fitted model and report out."""

from poissa.training.pipeline import fit, train
from poissa.training.result import Training
from poissa.training.study import Study, read_study

__all__ = ["Study", "Training", "fit", "read_study", "train"]
