"""A row of forecasts for each person, and whom to invite."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from poissa.cli.console import say, warn
from poissa.cli.forecaster import ForecastSource
from poissa.cli.predict.run import Chunks, Outcome, column_of, counted, part_years, unused_columns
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
) -> Iterator["pd.DataFrame"]:
    from poissa.ids import insert_ids

    for chunk in chunks():
        table = forecaster.people(chunk, **request)
        forecaster.check_version(table.attrs.get("model_version"))
        if (ids := column_of(chunk, person)) is None:
            table.insert(0, "row", chunk.index)
        elif fold(str(ids.name)) != fold(forecaster.id_column or ""):
            insert_ids(table, str(ids.name), ids)
        refused = table["error"][table["error"] != ""]
        if len(refused) and not outcome.refused:
            outcome.first_refusal = f"row {refused.index[0]}, {refused.iloc[0]}"
        outcome.refused += len(refused)
        outcome.part_year_rows += part_years(forecaster, chunk)
        outcome.ignored_columns = unused_columns(forecaster, chunk, person)
        yield table


def with_invitations(
    forecaster: ForecastSource,
    chunks: Chunks,
    person: str | None,
    request: dict[str, Any],
    outcome: Outcome,
    capacity: str,
    risk: "Risk",
) -> Iterator["pd.DataFrame"]:
    """No row can be written until all are ranked, so their forecasts are held.

    Effects and the pmf are too large for that, and take a second pass through the file.
    """
    import pandas as pd

    from poissa.invitations import invite
    from poissa.model.summary import is_clear_gain

    if forecaster.gain and not is_clear_gain(*forecaster.gain):
        warn("the model did not learn from the answers, so its invitations are no better than lots")
    thresholds = tuple(dict.fromkeys((*request["thresholds"], *risk.thresholds)))
    request = request | {"thresholds": thresholds}
    brief = request | {"effects": False, "pmf": False}
    wide = brief != request
    held = list(for_people(forecaster, chunks, person, brief, Outcome() if wide else outcome))
    first = str(held[0].columns[0])  # the ids, if the file has them, and else the row numbers
    ranked = pd.concat(table[[first, risk.column]] for table in held)
    ids = first if first != "row" or fold(person or "") == "row" else None
    invited = invite(ranked, capacity, by=risk.column, id_column=ids)
    outcome.invited = int(invited.sum())
    say(
        f"Invited {counted(outcome.invited, 'person', 'people')}, ranked by {risk} ({risk.column})."
    )
    for table in for_people(forecaster, chunks, person, request, outcome) if wide else held:
        table = table.rename(columns={"invite": "invite_id"})
        table.insert(1, "invite", invited[table.index].to_numpy())
        yield table
