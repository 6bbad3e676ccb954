"""The working calendar: Monday to Friday, less public holidays."""

import numpy as np
import pandas as pd

from poissa.errors import InputError
from poissa.training.absence_register.dates import BLANK, day_number, is_date, read_dates
from poissa.training.absence_register.fields import Fields
from poissa.training.absence_register.settings import Columns, Rules
from poissa.training.absence_register.timeline import NEVER, Ints, days_before

_YEARS = range(1970, 2100)


def working_days_before(holidays: pd.DataFrame | None, rules: Rules) -> Ints:
    """For every day, how many working days precede it."""
    days = _of_country(rules.country) if rules.country else []
    if holidays is not None:
        days += _listed(holidays, rules)
    return days_before("1111100", np.array(days, np.int64))


def _listed(holidays: pd.DataFrame, rules: Rules) -> list[int]:
    """The first column that has dates. Such lists often have no header, so its name may be one."""
    columns = [
        pd.concat([pd.Series([name], [1]), column.astype(object)])
        for name, column in holidays.items()
    ]
    cells = next((own for own in columns if any(map(is_date, map(str, own)))), columns[0])
    headings = next((at for at, cell in enumerate(cells) if is_date(str(cell))), 1)
    table = Fields("holidays", cells.iloc[headings:].to_frame("1"), Columns())
    (days,) = read_dates(table, ["1"], rules)
    return [int(day) for day in days if day not in (BLANK, NEVER)]


def _of_country(code: str) -> list[int]:
    from holidays import country_holidays

    country, _, region = code.upper().partition("-")
    try:
        return list(map(day_number, country_holidays(country, region or None, years=_YEARS)))
    except NotImplementedError:
        raise InputError(
            f"--country {code}: not known; give an ISO 3166 code, such as FI or DE-BY"
        ) from None
