"""A user's list of public holidays."""

import pandas as pd

from poissa.model.history.timeline import DAY_ZERO, NEVER
from poissa.training.absence_register.dates import BLANK, is_date, read_dates
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.settings import Columns, Rules


def read_holidays(holidays: pd.DataFrame, rules: Rules) -> tuple[str, ...]:
    """The first column that has dates. Such lists often have no header, so its name may be one."""
    columns = [
        pd.concat([pd.Series([name], [1]), column.astype(object)])
        for name, column in holidays.items()
    ]
    cells = next((each for each in columns if any(map(is_date, map(str, each)))), columns[0])
    headings = next((row for row, cell in enumerate(cells) if is_date(str(cell))), 1)
    table = Fields("holidays", cells.iloc[headings:].to_frame("1"), Columns())
    (days,) = read_dates(table, ["1"], rules)
    return tuple(str(DAY_ZERO + day) for day in sorted(set(days) - {BLANK, NEVER}))
