"""What a fitted model is, and how it predicts."""

from poissa.model.forecast import Forecasts, Request
from poissa.model.model import Model
from poissa.model.storage import ModelFileError, load_model, save_model

__all__ = ["Forecasts", "Model", "ModelFileError", "Request", "load_model", "save_model"]
