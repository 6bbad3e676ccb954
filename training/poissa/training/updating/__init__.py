"""Moving a fitted model to a new employer or a new year, from a few labelled people."""

from poissa.training.updating.pipeline import Update, update

__all__ = ["Update", "update"]
