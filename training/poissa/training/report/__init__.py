"""Pages to hand on: one HTML file each, with its figures as SVG and its tables as CSV."""

from poissa.training.report.evaluation_page import write_evaluation
from poissa.training.report.person_page import write_person_page
from poissa.training.report.training_page import write_report
from poissa.training.report.unit_page import write_unit_page

__all__ = ["write_evaluation", "write_person_page", "write_report", "write_unit_page"]
