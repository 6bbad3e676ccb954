"""The gRPC service: a supervisor that follows the registry, and workers that answer calls."""

from poissa.server.settings import Settings
from poissa.server.supervisor import Server

__all__ = ["Server", "Settings"]
