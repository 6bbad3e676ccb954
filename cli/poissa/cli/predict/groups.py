"""A row of totals for each group."""

import math
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from poissa.cli.console import say
from poissa.cli.forecaster import ForecastSource
from poissa.cli.predict.run import Chunks, Outcome, column_of, part_years, unused_columns
from poissa.text import fold

if TYPE_CHECKING:
    import pandas as pd

    from poissa.model.arrays import Array

_PASS_ROWS = 250_000  # of whole groups, held at once


def for_groups(
    forecaster: ForecastSource,
    chunks: Chunks,
    by: str,
    person: str | None,
    request: dict[str, Any],
    outcome: Outcome,
    cost_per_day: float | None,
) -> Iterator["pd.DataFrame"]:
    import numpy as np
    import pandas as pd

    from poissa.ids import insert_ids

    figures = ["members", "refused_members", "mean_days", "sd_days"]
    figures += [f"q{100 * level:g}" for level in request["quantiles"]]
    figures += ["expected_any", *(f"expected_ge_{days}" for days in request["thresholds"])]
    for frame, groups in _groups(chunks, by):
        in_full_time = bool(forecaster.subject) and column_of(frame, "work_share") is not None
        forecast, ids = forecaster.groups(frame), column_of(frame, person)
        people = None if ids is None else ids.factorize()[0]
        numbers, errors = np.full((len(groups), len(figures) + 1), np.nan), []
        for row, (label, members) in zip(numbers, groups.items(), strict=True):
            error = _unfit_group(label, None if people is None else people[members], by)
            if not error:
                try:
                    team = forecast(members, **request)
                except forecaster.too_small as small:
                    error = str(small)
                else:
                    forecaster.check_version(getattr(team, "model_version", None))
                    row[:] = (
                        *(team.members, team.refused, team.mean_days, team.sd_days),
                        *team.quantiles.values(),
                        team.expected_any,
                        *team.expected_at_least.values(),
                        team.mean_full_time_days,
                    )
                    outcome.refused_members += team.refused
            if error and not outcome.refused:
                outcome.first_refusal = f"the group of row {frame.index[members[0]]}, {error}"
            outcome.refused += bool(error)
            errors.append(error)
        outcome.part_year_rows += part_years(forecaster, frame)
        outcome.ignored_columns = unused_columns(
            forecaster, frame, by, person, forecaster.team_column, "work_share" * in_full_time
        )
        table = pd.DataFrame(numbers[:, :-1], columns=figures)
        if in_full_time:
            table["mean_full_time_days"] = numbers[:, -1]
        if cost_per_day is not None:
            paid = table["mean_full_time_days" if in_full_time else "mean_days"]
            table["mean_cost"] = cost_per_day * paid
        table["error"] = errors
        insert_ids(table, by, list(groups))
        yield table


def for_employer(
    forecaster: ForecastSource,
    chunks: Chunks,
    by: str,
    person: str | None,
    outcome: Outcome,
    folder: Path,
    cost_per_day: float | None,
    working_days: float | None,
) -> Iterator["pd.DataFrame"]:
    """The page's own rows: set against the page, any other grouping could single people out."""
    import pandas as pd

    from poissa.model.unit_forecasts import forecast_units
    from poissa.training.report import write_unit_page

    assert forecaster.model is not None
    frame = pd.concat(chunks())
    person = person if column_of(frame, person) is not None else None
    found = forecast_units(
        forecaster.model,
        frame,
        by,
        cost_per_day=cost_per_day,
        working_days=working_days,
        id_column=person,
    )
    outcome.refused_members = found.refused
    outcome.part_year_rows = part_years(forecaster, frame)
    read = forecaster.team_column, "work_share" * found.in_full_time
    outcome.ignored_columns = unused_columns(forecaster, frame, by, person, *read)
    if math.isnan(found.total.absence_percent):
        say("The model has no time at risk in days; --working-days adds absence percentages.")
    outcome.page = write_unit_page(found, folder, str(forecaster.version))
    yield found.to_frame()


def _unfit_group(label: str, people: "Array | None", by: str) -> str:
    """`people` numbers the members' ids, with -1 for a blank one."""
    if not label:
        return f"these rows have no {by}"
    if people is not None and len(set(named := people[people >= 0].tolist())) < len(named):
        return "the group has the same id twice; list each person once"
    return ""


def _groups(chunks: Chunks, by: str) -> Iterator[tuple["pd.DataFrame", dict[str, "Array"]]]:
    """Tables of whole groups, with each group's positions by its label.

    Groups come in order of first appearance, and letter case does not count.
    A long file is read several times, which bounds memory and leaves no answers on disk.
    """
    import numpy as np
    import pandas as pd

    def labels(chunk: "pd.DataFrame") -> "pd.Series":
        column = column_of(chunk, by)
        assert column is not None
        return column.astype("str").fillna("")

    sizes: Counter[str] = Counter()
    for chunk in chunks():
        sizes.update(labels(chunk).value_counts(sort=False).to_dict())  # type: ignore[arg-type]
    keys = pd.Series({label: fold(label) for label in sizes})
    rows = pd.Series(sizes).groupby(keys, sort=False).sum()
    pass_of = keys.map((rows.cumsum() - rows) // _PASS_ROWS)
    for number in pass_of.unique():
        held = pd.concat(chunk[labels(chunk).map(pass_of) == number] for chunk in chunks())
        names = labels(held)
        group = names.map(keys).factorize()[0]
        members = np.split(np.argsort(group, kind="stable"), np.bincount(group).cumsum()[:-1])
        yield held, {names.iloc[rows[0]]: rows for rows in members}
