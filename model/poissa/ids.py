"""People's ids beside their forecasts, treated alike by the model, the server and the client."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from poissa.errors import InputError


def insert_ids(table: pd.DataFrame, name: str, ids: Any) -> None:
    """Make `ids` the first column. If the table has a column `name` already, they get `name_id`."""
    while name in table.columns:
        name += "_id"
    table.insert(0, name, ids)


def require_distinct_ids(ids: Iterable[object]) -> None:
    """Refuse a team that lists someone twice. Blank ids match nothing."""
    given = [text for text in (str(each).strip() for each in ids) if text]
    if len(set(given)) < len(given):
        raise InputError("two members have the same id; list each person once")
