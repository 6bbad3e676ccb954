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
    import pandas as pd

    from poissa.ids import insert_ids

    figures = ["members", "refused_members", "mean_days", "sd_days"]
    figures += [f"q{100 * level:g}" for level in request["quantiles"]]
    figures += ["expected_any", *(f"expected_ge_{days}" for days in request["thresholds"])]
    for label, members in _groups(chunks, by):
        in_full_time = bool(forecaster.subject) and column_of(members, "work_share") is not None
        full_time_days = None
        numbers, error = (
            [math.nan] * len(figures),
            _unfit_group(label, column_of(members, person), by),
        )
        if not error:
            try:
                team = forecaster.group(members, **request)
            except forecaster.too_small as small:
                error = str(small)
            else:
                forecaster.check_version(getattr(team, "model_version", None))
                numbers = [team.members, team.refused, team.mean_days, team.sd_days]
                numbers += [*team.quantiles.values(), team.expected_any]
                numbers += team.expected_at_least.values()
                full_time_days = team.mean_full_time_days
                outcome.refused_members += team.refused
        if error and not outcome.refused:
            outcome.first_refusal = f"the group of row {members.index[0]}, {error}"
        outcome.refused += bool(error)
        outcome.part_year_rows += part_years(forecaster, members)
        if not outcome.rows:
            outcome.ignored_columns = unused_columns(
                forecaster, members, by, person, forecaster.team_column, "work_share" * in_full_time
            )
        table = pd.DataFrame([numbers], columns=figures, dtype=float).assign(error=error)
        if in_full_time:
            table.insert(
                len(figures), "mean_full_time_days", pd.Series([full_time_days], dtype=float)
            )
        if cost_per_day is not None:
            paid = table["mean_full_time_days" if in_full_time else "mean_days"]
            table.insert(len(table.columns) - 1, "mean_cost", cost_per_day * paid)
        insert_ids(table, by, [label])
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


def _unfit_group(label: str, ids: "pd.Series | None", by: str) -> str:
    if not label:
        return f"these rows have no {by}"
    if ids is not None and ids.dropna().duplicated().any():
        return "the group has the same id twice; list each person once"
    return ""


def _groups(chunks: Chunks, by: str) -> Iterator[tuple[str, "pd.DataFrame"]]:
    """Each group's label and rows, in order of first appearance; letter case does not count.

    A long file is read several times, which bounds memory and leaves no answers on disk.
    """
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
        for _, members in held.groupby(labels(held).map(keys), sort=False):
            yield labels(members).iloc[0], members
