"""The Python client of `poissa serve`. It needs neither the model code nor MLflow."""

from poissa.client.client import Client, make_record
from poissa.client.connection import ServerError, SmallGroupError
from poissa.client.outcomes import GroupForecast, Streamed

__all__ = ["Client", "GroupForecast", "ServerError", "SmallGroupError", "Streamed", "make_record"]
