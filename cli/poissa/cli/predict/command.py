"""The arguments of `poissa predict`, and what it says at the end."""

from contextlib import ExitStack
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import typer

from poissa.cli.connection_options import Ca, Cert, Key, Plaintext, TokenFile
from poissa.cli.console import AsJson, messages, print_json, say, warn
from poissa.cli.file_options import Decimal, Encoding, HeaderRow, Separator, Sheet
from poissa.cli.forecaster import ForecastSource, local_forecaster, remote_forecaster, served_model
from poissa.cli.invitation_options import Invite, InviteBy
from poissa.cli.predict.groups import for_employer, for_groups
from poissa.cli.predict.people import for_people, with_invitations
from poissa.cli.predict.run import Outcome, counted, requiring
from poissa.errors import InputError
from poissa.registry import DEFAULT_URI

_CHUNK_ROWS = 20_000
_WIDE_CHUNK_ROWS = 4_000  # effects and the pmf add hundreds of columns
_MODEL_HELP = f"Default: {DEFAULT_URI}. With --server: NAME or models:/NAME/VERSION."


def _option(metavar: str, description: str, *flags: str) -> Any:
    return typer.Option(*flags, metavar=metavar, help=description)


def predict(
    data: Annotated[Path, typer.Argument(help="The answers: a row for each person.")],
    out: Annotated[Path, _option("FILE", "Ends in .csv, .tsv, .parquet, .jsonl or .xlsx.")],
    model: Annotated[str | None, _option("URI", _MODEL_HELP, "--model")] = None,
    server: Annotated[str | None, _option("HOST:PORT", "Ask a running server instead.")] = None,
    effects: Annotated[bool, typer.Option("--effects", help="Add each answer's effect.")] = False,
    pmf: Annotated[bool, typer.Option("--pmf", help="Add the chance of each count.")] = False,
    quantiles: Annotated[
        str | None, _option("P,Q", "Default: 0.5,0.9, and for groups 0.05,0.5,0.95.")
    ] = None,
    thresholds: Annotated[str, _option("J,K", "The chance of this many days or more.")] = "10,30",
    invite: Invite = None,
    invite_by: InviteBy = None,
    by: Annotated[
        str | None, _option("COLUMN", "A total for each group, and no one's own.")
    ] = None,
    report: Annotated[
        Path | None, _option("FOLDER", "With --by: write the employer's page here.")
    ] = None,
    cost_per_day: Annotated[
        float | None, _option("X", "With --by: what a full day of absence costs.")
    ] = None,
    working_days: Annotated[
        float | None, _option("N", "With --report: each person's, if the model has no exposure.")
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
    from poissa.invitations import Capacity, Risk
    from poissa.tables import ReadOptions, TableWriter, read_chunks

    if not server and (ca or cert or key or token_file or plaintext):
        raise InputError("the TLS and token options are for --server")
    if by is not None and (effects or pmf or invite is not None):
        raise InputError("--effects, --pmf and --invite are about people; leave them out with --by")
    if invite is not None:
        Capacity.parse(invite)
    elif invite_by:
        raise InputError("--invite-by: also say how many to invite, such as --invite 8%")
    if by is None and (report or cost_per_day is not None):
        raise InputError("--report and --cost-per-day are about groups; give --by COLUMN")
    if cost_per_day is not None and not 0 < cost_per_day < 1e12:
        raise InputError("--cost-per-day: give an amount above 0")
    if working_days is not None and not report:
        raise InputError("--working-days is for --report")
    if report and (server or quantiles):
        raise InputError("--report takes the registry's model, and has no --server or --quantiles")
    if report and report.exists() and not report.is_dir():
        raise InputError(f"{report}: --report names a folder, and this is a file")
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

            name, version = served_model(model)
            client = Client(
                server,
                model=name,
                ca=ca,
                cert=cert,
                key=key,
                token_file=token_file,
                plaintext=plaintext,
            )
            forecaster = remote_forecaster(stack.enter_context(client), version)
        else:
            forecaster = local_forecaster(model or DEFAULT_URI)
        if cost_per_day is not None and forecaster.max_days == 1:
            raise InputError("--cost-per-day: this model forecasts a chance, and no days to cost")
        named = [name for name in (by, id_column) if name is not None]
        person = id_column or forecaster.id_column
        rows = _WIDE_CHUNK_ROWS if effects or pmf else _CHUNK_ROWS
        as_text = [*named, forecaster.id_column or ""]
        read = partial(read_chunks, data, rows=rows, text_columns=as_text, options=options)
        chunks, outcome = partial(requiring, named, person, read, count()), Outcome()
        request = {**summaries, "effects": effects, "pmf": pmf}
        if invite is not None:
            risk = Risk.parse(invite_by, forecaster.max_days)
            tables = with_invitations(forecaster, chunks, person, request, outcome, invite, risk)
        elif by is None:
            tables = for_people(forecaster, chunks, person, request, outcome)
        elif report:
            tables = for_employer(
                forecaster, chunks, by, person, outcome, report, cost_per_day, working_days
            )
        else:
            tables = for_groups(forecaster, chunks, by, person, summaries, outcome, cost_per_day)
        progress = stack.enter_context(messages.status("Forecasting"))
        for table in tables:
            writer.write(table)
            outcome.rows += len(table)
            progress.update(f"Forecasting: {outcome.rows:,} done")

    _report(outcome, forecaster, out, "row" if by is None else "group")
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


def _report(outcome: Outcome, forecaster: ForecastSource, out: Path, unit: str) -> None:
    say(f"Wrote {counted(outcome.rows, unit)} to {out}, from {forecaster.version}.")
    if outcome.page:
        say(f"The employer's page: {outcome.page}")
    if forecaster.subject:
        say(f"Forecast: {forecaster.subject}.")
    if outcome.part_year_rows:
        say(
            f"{counted(outcome.part_year_rows, 'row has', 'rows have')} less than a year of "
            f"{forecaster.exposure}; such a forecast covers only those days."
        )
    if outcome.ignored_columns:
        say(f"Columns not used: {', '.join(outcome.ignored_columns)}")
    if outcome.refused:
        warn(
            f"{outcome.refused:,} of {counted(outcome.rows, unit)} "
            f"{'has' if outcome.refused == 1 else 'have'} no forecast; the error column says why. "
            f"The first: {outcome.first_refusal}"
        )
    if outcome.refused_members:
        warn(
            f"the totals leave out {counted(outcome.refused_members, 'row')} with unusable answers"
        )
