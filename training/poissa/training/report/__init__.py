"""Pages to hand on: one HTML file each, with its figures as SVG and its tables as CSV."""

from poissa.training.report.evaluation_page import write_evaluation
from poissa.training.report.training_page import write_report

__all__ = ["write_evaluation", "write_report"]
