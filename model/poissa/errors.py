"""The errors that users see, shared by every package.

Their text is shown as it is, so it never holds a person's answer or id.
"""


class PoissaError(Exception):
    """Something the user can act on; printed without a traceback."""


class InputError(PoissaError, ValueError):
    """A table, study file or option that cannot be used. Names the row, column and cause."""


class FitError(PoissaError):
    """A fit that did not reach a trustworthy answer."""
