"""`poissa predict`: forecasts for a file, person by person or team by team."""

from poissa.cli.predict.command import predict

__all__ = ["predict"]
