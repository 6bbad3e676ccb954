"""The errors that users see, shared by every package.

Their text is shown as it is, so it never holds a person's answer or id.
"""


class PoissaError(Exception):
    """Something the user can act on; printed without a traceback."""


class InputError(PoissaError, ValueError):
    """A table, study file or option that cannot be used. Names the row, column and cause."""


class FitError(PoissaError):
    """A fit that did not reach a trustworthy answer."""


def require_type(value: object, expected: type, name: str, hint: str) -> None:
    """Refuse an argument of the wrong type. `hint` says what it should be and how to get one."""
    if not isinstance(value, expected):
        raise InputError(f"{name}: expected {hint}, got {type(value).__name__}")


def require_frame(value: object, name: str = "frame") -> None:
    """Refuse an argument that is not a DataFrame."""
    import pandas as pd  # here, so that `poissa --help` starts without it

    hint = "a pandas DataFrame (from pd.DataFrame or poissa.tables.read_table)"
    require_type(value, pd.DataFrame, name, hint)
