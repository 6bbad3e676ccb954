"""Table in, fitted model and report out."""

from poissa.training.fitting import fit
from poissa.training.pipeline import Training, train
from poissa.training.study import Study, read_study

__all__ = ["Study", "Training", "fit", "read_study", "train"]
