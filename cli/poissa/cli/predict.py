"""`poissa predict`: forecasts for a file, person by person or team by team."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from math import nan
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias

import typer

from poissa.cli.connection_options import Ca, Cert, Key, Plaintext, TokenFile
from poissa.cli.console import AsJson, messages, print_json, say, say_how_read, warn
from poissa.cli.file_options import Decimal, Encoding, HeaderRow, Separator, Sheet
from poissa.cli.forecaster import Forecaster, local_forecaster, remote_forecaster
from poissa.errors import InputError
from poissa.registry import DEFAULT_URI
from poissa.text import fold

if TYPE_CHECKING:
    import pandas as pd


Chunks: TypeAlias = Callable[[], Iterator["pd.DataFrame"]]

_CHUNK_ROWS = 20_000
_WIDE_CHUNK_ROWS = 4_000  # effects and the pmf add hundreds of columns
_MOST_OF_A_YEAR = 0.9
_PREPARED = {"poissa_rules", "as_of", "employment_start", "employment_end", "potential_days"}
_PASS_ROWS = 250_000  # of whole groups, held at once


@dataclass
class _Outcome:
    rows: int = 0  # of the output
    refused: int = 0
    refused_members: int = 0
    ignored_columns: list[str] = field(default_factory=list)
    first_refusal: str = ""
    part_year_rows: int = 0


def _option(metavar: str, description: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=description)


def predict(
    data: Annotated[Path, typer.Argument(help="The answers: a row for each person.")],
    out: Annotated[Path, _option("FILE", "Ends in .csv, .tsv, .parquet, .jsonl or .xlsx.")],
    model: Annotated[str | None, _option("URI", f"Default: {DEFAULT_URI}.", "--model")] = None,
    server: Annotated[str | None, _option("HOST:PORT", "Ask a running server instead.")] = None,
    effects: Annotated[bool, typer.Option("--effects", help="Add each answer's effect.")] = False,
    pmf: Annotated[bool, typer.Option("--pmf", help="Add the chance of each count.")] = False,
    quantiles: Annotated[
        str | None, _option("P,Q", "Default: 0.5,0.9, and for groups 0.05,0.5,0.95.")
    ] = None,
    thresholds: Annotated[str, _option("J,K", "The chance of this many days or more.")] = "10,30",
    by: Annotated[
        str | None, _option("COLUMN", "A total for each group, and no one's own.")
    ] = None,
    id_column: Annotated[
        str | None, _option("COLUMN", "The person. Default: as in training.", "--id")
    ] = None,
    as_json: AsJson = False,
    ca: Ca = None,
    cert: Cert = None,
    key: Key = None,
    token_file: TokenFile = None,
    plaintext: Plaintext = False,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
) -> None:
    """Forecast days of absence for each row of a file, or for each group."""
    from poissa.tables import ReadOptions, TableWriter, read_chunks

    if model and server:
        raise InputError("give --model or --server, not both")
    if not server and (ca or cert or key or token_file or plaintext):
        raise InputError("the TLS and token options are for --server")
    if by is not None and (effects or pmf):
        raise InputError("--effects and --pmf describe one person; leave them out with --by")
    if out.exists() and out.samefile(data):
        raise InputError(f"{out}: this would overwrite the answers; give --out another name")
    if quantiles is None:
        quantiles = "0.5,0.9" if by is None else "0.05,0.5,0.95"
    summaries = {
        "quantiles": _numbers(quantiles, float, 1, "--quantiles: give fractions such as 0.5,0.9"),
        "thresholds": _numbers(thresholds, int, 2**32, "--thresholds: give days such as 10,30"),
    }
    options = ReadOptions(encoding, separator, decimal, header_row, sheet)

    with ExitStack() as stack:
        writer = stack.enter_context(TableWriter(out))
        if server:
            from poissa.client import Client

            client = Client(
                server, ca=ca, cert=cert, key=key, token_file=token_file, plaintext=plaintext
            )
            forecaster = remote_forecaster(stack.enter_context(client))
        else:
            forecaster = local_forecaster(model or DEFAULT_URI)
        named = [name for name in (by, id_column) if name is not None]
        person = id_column or forecaster.id_column
        rows = _WIDE_CHUNK_ROWS if effects or pmf else _CHUNK_ROWS
        as_text = [*named, forecaster.id_column or ""]
        read = partial(read_chunks, data, rows=rows, text_columns=as_text, options=options)
        chunks, outcome = partial(_requiring, named, person, read, count()), _Outcome()
        if by is None:
            request = {**summaries, "effects": effects, "pmf": pmf}
            tables = _for_people(forecaster, chunks, person, request, outcome)
        else:
            tables = _for_groups(forecaster, chunks, by, person, summaries, outcome)
        progress = stack.enter_context(messages.status("Forecasting"))
        for table in tables:
            writer.write(table)
            outcome.rows += len(table)
            progress.update(f"Forecasting: {outcome.rows:,} done")

    _report(outcome, forecaster, out, "rows" if by is None else "groups")
    if effects:
        say("Effects are associations, not causes, and do not sum to the forecast.")
    if as_json:
        print_json(
            {
                **vars(forecaster.version),
                "out": out,
                "forecast_of": forecaster.subject or None,
                **vars(outcome),
            }
        )


def _numbers(text: str, kind: type[float], limit: int, complaint: str) -> tuple[float, ...]:
    try:
        numbers = tuple(dict.fromkeys(kind(part) for part in text.split(",") if part.strip()))
    except ValueError:
        raise InputError(complaint) from None
    if not all(0 < number < limit for number in numbers):
        raise InputError(complaint)
    return numbers


def _column(frame: "pd.DataFrame", name: str | None) -> "pd.Series | None":
    return next((frame[found] for found in frame if fold(str(found)) == fold(name or "")), None)


def _requiring(
    names: list[str], person: str | None, chunks: Chunks, seen: Iterator[int]
) -> Iterator["pd.DataFrame"]:
    for chunk in chunks():
        if not next(seen):
            say_how_read(chunk)
            say(f"Person: {'each row' if _column(chunk, person) is None else person}.")
        for name in names:
            if _column(chunk, name) is None:
                raise InputError(f"the table has no column named {name}")
        yield chunk


def _ignored(forecaster: Forecaster, frame: "pd.DataFrame", *others: str | None) -> list[str]:
    used = {fold(name) for name in (*forecaster.inputs, forecaster.id_column, *others) if name}
    used |= _PREPARED if forecaster.subject else set()
    return [name for name in frame.columns if fold(name) not in used]


def _part_years(forecaster: Forecaster, frame: "pd.DataFrame") -> int:
    """How many rows have an exposure well short of a year."""
    import pandas as pd

    if not forecaster.full_year or (days := _column(frame, forecaster.exposure)) is None:
        return 0
    return int(
        (pd.to_numeric(days, errors="coerce") < _MOST_OF_A_YEAR * forecaster.full_year).sum()
    )


def _for_people(
    forecaster: Forecaster,
    chunks: Chunks,
    person: str | None,
    request: dict[str, Any],
    outcome: _Outcome,
) -> Iterator["pd.DataFrame"]:
    from poissa.ids import insert_ids

    for chunk in chunks():
        table = forecaster.people(chunk, **request)
        forecaster.check_version(table.attrs.get("model_version"))
        if (ids := _column(chunk, person)) is None:
            table.insert(0, "row", chunk.index)
        elif fold(str(ids.name)) != fold(forecaster.id_column or ""):
            insert_ids(table, str(ids.name), ids)
        refused = table["error"][table["error"] != ""]
        if len(refused) and not outcome.refused:
            outcome.first_refusal = f"row {refused.index[0]}, {refused.iloc[0]}"
        outcome.refused += len(refused)
        outcome.part_year_rows += _part_years(forecaster, chunk)
        outcome.ignored_columns = _ignored(forecaster, chunk, person)
        yield table


def _for_groups(
    forecaster: Forecaster,
    chunks: Chunks,
    by: str,
    person: str | None,
    request: dict[str, Any],
    outcome: _Outcome,
) -> Iterator["pd.DataFrame"]:
    import pandas as pd

    from poissa.ids import insert_ids

    figures = ["members", "refused_members", "mean_days", "sd_days"]
    figures += [f"q{100 * level:g}" for level in request["quantiles"]]
    figures += ["expected_any", *(f"expected_ge_{days}" for days in request["thresholds"])]
    for label, members in _groups(chunks, by):
        in_full_time = bool(forecaster.subject) and _column(members, "work_share") is not None
        full_time_days = None
        numbers, error = [nan] * len(figures), _unfit_group(label, _column(members, person), by)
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
        outcome.part_year_rows += _part_years(forecaster, members)
        if not outcome.rows:
            outcome.ignored_columns = _ignored(
                forecaster, members, by, person, "work_share" * in_full_time
            )
        table = pd.DataFrame([numbers], columns=figures, dtype=float).assign(error=error)
        if in_full_time:
            table.insert(
                len(figures), "mean_full_time_days", pd.Series([full_time_days], dtype=float)
            )
        insert_ids(table, by, [label])
        yield table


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
        column = _column(chunk, by)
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


def _report(outcome: _Outcome, forecaster: Forecaster, out: Path, unit: str) -> None:
    say(f"Wrote {outcome.rows:,} {unit} to {out}, from {forecaster.version}.")
    if forecaster.subject:
        say(f"Forecast: {forecaster.subject}.")
    if outcome.part_year_rows:
        say(
            f"{outcome.part_year_rows:,} rows have less than a year of {forecaster.exposure}; "
            "their forecasts cover only those days."
        )
    if outcome.ignored_columns:
        say(f"Columns not used: {', '.join(outcome.ignored_columns)}")
    if outcome.refused:
        warn(
            f"{outcome.refused:,} of {outcome.rows:,} {unit} have no forecast; the error column "
            f"says why. The first: {outcome.first_refusal}"
        )
    if outcome.refused_members:
        warn(f"the totals leave out {outcome.refused_members:,} rows with unusable answers")
