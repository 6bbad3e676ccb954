"""What an analyst can declare about a training run."""

from poissa.training.study.fitting import FittingSettings
from poissa.training.study.preset import with_preset
from poissa.training.study.schema import Study, make_study, read_study, study_from

__all__ = ["FittingSettings", "Study", "make_study", "read_study", "study_from", "with_preset"]
