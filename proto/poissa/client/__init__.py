"""The Python client of `poissa serve`. It needs neither the model code nor MLflow."""

from poissa.client.client import Client
from poissa.client.connection import RequestError, ServerError, SmallGroupError
from poissa.client.messages import make_record
from poissa.client.outcomes import GroupForecast, Streamed

__all__ = [
    "Client",
    "GroupForecast",
    "RequestError",
    "ServerError",
    "SmallGroupError",
    "Streamed",
    "make_record",
]
