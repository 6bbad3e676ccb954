"""A call that is not answered, in words that are safe to send and to log."""

from grpc import StatusCode

from poissa.errors import PoissaError


class Refusal(PoissaError):
    def __init__(self, code: StatusCode, reason: str, message: str) -> None:
        super().__init__(message)
        self.code, self.reason = code, reason


def over_limit(reason: str, message: str) -> Refusal:
    return Refusal(StatusCode.RESOURCE_EXHAUSTED, reason, message)


def shutting_down() -> Refusal:
    message = "shutting down; send again, on a new call, what has no reply"
    return Refusal(StatusCode.UNAVAILABLE, "SHUTTING_DOWN", message)
