"""A row of forecasts for each person, and whom to invite."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from poissa.cli.console import warn
from poissa.cli.forecaster import ForecastSource
from poissa.cli.predict.run import Chunks, Outcome, column_of, part_years, unused_columns
from poissa.text import fold

if TYPE_CHECKING:
    import pandas as pd

    from poissa.invitations import Risk


def for_people(
    forecaster: ForecastSource,
    chunks: Chunks,
    person: str | None,
    request: dict[str, Any],
    outcome: Outcome,
    invited: "pd.Series | None",
) -> Iterator["pd.DataFrame"]:
    from poissa.ids import insert_ids

    for chunk in chunks():
        table = forecaster.people(chunk, **request)
        forecaster.check_version(table.attrs.get("model_version"))
        if (ids := column_of(chunk, person)) is None:
            table.insert(0, "row", chunk.index)
        elif fold(str(ids.name)) != fold(forecaster.id_column or ""):
            insert_ids(table, str(ids.name), ids)
        if invited is not None:
            table = table.rename(columns={"invite": "invite_id"})
            table.insert(1, "invite", invited[chunk.index].to_numpy())
        refused = table["error"][table["error"] != ""]
        if len(refused) and not outcome.refused:
            outcome.first_refusal = f"row {refused.index[0]}, {refused.iloc[0]}"
        outcome.refused += len(refused)
        outcome.part_year_rows += part_years(forecaster, chunk)
        outcome.ignored_columns = unused_columns(forecaster, chunk, person)
        yield table


def invitations(
    forecaster: ForecastSource, chunks: Chunks, person: str | None, capacity: str, risk: "Risk"
) -> "pd.Series":
    """Whether to invite each row. Only ids and risks are held, so the file is read once more."""
    import pandas as pd

    from poissa.invitations import invite
    from poissa.model.summary import is_clear_gain

    if forecaster.gain and not is_clear_gain(*forecaster.gain):
        warn("the model did not learn from the answers, so its invitations are no better than lots")
    parts, name = [], None
    for chunk in chunks():
        table = forecaster.people(chunk, quantiles=(0.5,), thresholds=risk.thresholds or (1,))
        forecaster.check_version(table.attrs.get("model_version"))
        part = pd.DataFrame({risk.column: table[risk.column]})
        if (ids := column_of(chunk, person)) is not None:
            name = "id" if ids.name == risk.column else str(ids.name)
            part[name] = ids
        parts.append(part)
    return invite(pd.concat(parts), capacity, by=risk.column, id_column=name)
