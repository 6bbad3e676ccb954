"""From a questionnaire and a register of absence spells to a training table."""

from poissa.training.absence_register.joining import Counts, Prepared, prepare_table
from poissa.training.absence_register.settings import Columns, Rules
from poissa.training.absence_register.simulation import simulate_register

__all__ = ["Columns", "Counts", "Prepared", "Rules", "prepare_table", "simulate_register"]
