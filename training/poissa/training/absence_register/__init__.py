"""From a register of absence spells to a table to train on, or to forecast from."""

from poissa.training.absence_register.joining import Counts, Prepared, prepare_table
from poissa.training.absence_register.settings import Columns, Rules
from poissa.training.absence_register.simulation import simulate_register
from poissa.training.absence_register.workforce import Workforce, simulate_workforce

__all__ = [
    "Columns",
    "Counts",
    "Prepared",
    "Rules",
    "Workforce",
    "prepare_table",
    "simulate_register",
    "simulate_workforce",
]
