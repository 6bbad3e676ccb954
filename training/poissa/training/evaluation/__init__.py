"""How good a model's forecasts are on rows whose days are known. Aggregates only."""

from poissa.training.evaluation.evidence import Evidence, held_out_evidence
from poissa.training.evaluation.leaks import likely_leaks
from poissa.training.evaluation.new_table import Evaluation, evaluate

__all__ = ["Evaluation", "Evidence", "evaluate", "held_out_evidence", "likely_leaks"]
