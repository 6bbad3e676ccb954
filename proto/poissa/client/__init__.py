"""The Python client of `poissa serve`. It needs neither the model code nor MLflow."""

from poissa.client.client import Client, Streamed, make_record
from poissa.client.connection import ServerError

__all__ = ["Client", "ServerError", "Streamed", "make_record"]
