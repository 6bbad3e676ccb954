"""`poissa prepare`: an absence register becomes a table to train on, or to forecast from."""

import json
from contextlib import ExitStack
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from poissa.cli.console import say_how_read
from poissa.cli.file_options import Decimal, Encoding, HeaderRow, Separator, Sheet
from poissa.errors import InputError

if TYPE_CHECKING:
    from poissa.tables import ReadOptions
    from poissa.training.absence_register import Prepared, Rules

_SHOWN_ROWS = 10
_WRITTEN_ROWS = 200_000
_NOTES = {
    "open_spells": "Spells with no end, counted as still going on",
    "cut_by_clock": "Spells that their times of day make shorter than their dates",
    "spells_on_days_off": "Sickness spells on days off only, not counted (see --days)",
    "without_spells": "Rows of people with no spell, taken as never absent",
    "without_answers": "Rows with no earlier questionnaire (answers left blank)",
    "partly_covered": "Respondents whose year the register covers in part",
    "without_previous_year": "Rows with no whole previous year (left blank)",
    "off_sick_at_baseline": "Rows left out, as the person was already off sick",
    "outcome_not_yet_known": "Rows left out, as the register ends during a spell not yet long",
    "no_potential_days": "Rows left out, with no day to work",
    "register_people_without_questionnaire": "People with spells but no questionnaire",
}
# These leave out one year of a person, whose contract or questionnaire may still serve for others.
_COUNT_OF_REASON = {
    "off sick at the baseline": "off_sick_at_baseline",
    "outcome not yet known": "outcome_not_yet_known",
    "no potential days": "no_potential_days",
}


def _rule(description: str, **settings: Any) -> Any:
    return typer.Option(help=description, rich_help_panel="Counting", **settings)


def _day(description: str) -> Any:
    return _rule(description, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD")


def _column(description: str, *flags: str) -> Any:
    return typer.Option(*flags, help=description, metavar="COL", rich_help_panel="Columns")


def prepare(
    spells: Annotated[Path, typer.Option(help="The register: a row for each absence.")],
    out: Annotated[Path, typer.Option(help="The table to write.")],
    questionnaire: Annotated[
        Path | None, typer.Option(help="The answers: a row for each respondent.")
    ] = None,
    employment: Annotated[
        Path | None, typer.Option(help="Everyone whom the register covers, with their contracts.")
    ] = None,
    every_year: Annotated[
        bool, typer.Option("--every-year", help="A row for each employed person and calendar year.")
    ] = False,
    as_of: Annotated[
        datetime | None,
        typer.Option(
            help="The table to forecast from: everyone employed on this day.",
            formats=["%Y-%m-%d"],
            metavar="YYYY-MM-DD",
        ),
    ] = None,
    outcome: Annotated[
        Literal["days", "long-spell", "frequent"],
        typer.Option(help="Days absent, a long spell, or three or more spells."),
    ] = "days",
    long_spell_days: Annotated[int, typer.Option(help="Calendar days that make it long.")] = 30,
    diagnosis: Annotated[
        list[str] | None,
        typer.Option(metavar="PREFIX", help="Only such spells are the outcome; repeat for more."),
    ] = None,
    holidays: Annotated[
        Path | None, typer.Option(help="Public holidays: dates in the first column.")
    ] = None,
    country: Annotated[
        str | None, typer.Option(metavar="CODE", help="Its public holidays, such as FI or DE-BY.")
    ] = None,
    left_out: Annotated[
        Path | None, typer.Option(help="Write every row that was left out, and why.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the counts as JSON.")] = False,
    window: Annotated[
        Literal["after", "before"], _rule("The response: the year after or before answering.")
    ] = "after",
    days: Annotated[
        Literal["working", "calendar"], _rule("Count Monday to Friday, or every day.")
    ] = "working",
    sickness_type: Annotated[
        list[str] | None, _rule("A type that is sickness; repeat for more. The rest are leave.")
    ] = None,
    all_sickness: Annotated[
        bool,
        typer.Option("--all-sickness", help="Every spell is sickness.", rich_help_panel="Counting"),
    ] = False,
    leave_type: Annotated[
        list[str] | None, _rule("A type that is leave, though it resembles a sickness type.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        _rule("Count only such spells, as Status=Approved; repeat for more.", metavar="COL=VALUE"),
    ] = None,
    unlisted: Annotated[
        Literal["zero", "exclude"] | None, _rule("What to do with respondents who have no spell.")
    ] = None,
    open_spells: Annotated[
        Literal["ongoing", "one-day"] | None, _rule("What a blank end date means.")
    ] = None,
    same_day: Annotated[
        Literal["add", "largest"] | None, _rule("Several part days on one date, with no times.")
    ] = None,
    end_time: Annotated[
        Literal["inclusive", "exclusive"] | None,
        _rule("Whether a spell from midnight to midnight includes its last date."),
    ] = None,
    timezone: Annotated[
        str | None, _rule("The workplace's, if times are in UTC: Europe/Helsinki.", metavar="ZONE")
    ] = None,
    rounding: Annotated[
        Literal["nearest", "up", "down"], _rule("How a year's part days become whole days.")
    ] = "nearest",
    hours_per_day: Annotated[float, _rule("Hours in a full-time day.")] = 7.5,
    date_order: Annotated[
        Literal["day-first", "month-first"] | None, _rule("How to read 1/2/2024.")
    ] = None,
    questionnaire_date: Annotated[datetime | None, _day("One date for all the answers.")] = None,
    register_start: Annotated[datetime | None, _day("The first day the register covers.")] = None,
    register_end: Annotated[datetime | None, _day("The last day the register covers.")] = None,
    loose_ids: Annotated[
        bool, typer.Option("--loose-ids", help="Ignore leading zeros and letter case in ids.")
    ] = False,
    id_column: Annotated[str | None, _column("The person. Default: id.", "--id")] = None,
    date_column: Annotated[
        str | None, _column("The day of answering. Default: questionnaire_date.")
    ] = None,
    register_id_column: Annotated[
        str | None, _column("The person in the spells and employment. Default: as --id.")
    ] = None,
    start_column: Annotated[str | None, _column("First day absent. Default: start.")] = None,
    end_column: Annotated[str | None, _column("Last day absent. Default: end.")] = None,
    type_column: Annotated[str | None, _column("Type of absence. Default: type.")] = None,
    share_column: Annotated[str | None, _column("Part of each day absent. Default: share.")] = None,
    hours_column: Annotated[str | None, _column("Hours in the spell. Default: hours.")] = None,
    days_column: Annotated[str | None, _column("Days in the spell, such as 2.5.")] = None,
    half_day_column: Annotated[str | None, _column("Yes, no, AM or PM. Default: half_day.")] = None,
    diagnosis_column: Annotated[str | None, _column("ICD-10 code. Default: diagnosis.")] = None,
    ignore_column: Annotated[
        list[str] | None, _column("A column that does not change the count; repeat for more.")
    ] = None,
    employment_start_column: Annotated[str | None, _column("Default: employment_start.")] = None,
    employment_end_column: Annotated[str | None, _column("Default: employment_end.")] = None,
    planned_end_column: Annotated[
        str | None, _column("End of a fixed term, as agreed. Default: planned_end.")
    ] = None,
    work_share_column: Annotated[
        str | None, _column("Share of full time. Default: work_share.")
    ] = None,
    encoding: Encoding = None,
    separator: Separator = None,
    decimal: Decimal = None,
    header_row: HeaderRow = None,
    sheet: Sheet = None,
    file_option: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE.KEY=VALUE",
            help="One of the above for one file only, such as spells.sheet=2.",
            rich_help_panel="Reading files",
        ),
    ] = None,
) -> None:
    """Build a table to train on, or to forecast from, out of a register of absence spells."""
    from poissa.tables import ReadOptions, TableWriter, read_table
    from poissa.training.absence_register import Columns, Rules, prepare_table

    columns = Columns(
        id=id_column,
        date=date_column,
        register_id=register_id_column,
        start=start_column,
        end=end_column,
        type=type_column,
        share=share_column,
        hours=hours_column,
        days=days_column,
        half_day=half_day_column,
        employment_start=employment_start_column,
        employment_end=employment_end_column,
        work_share=work_share_column,
        diagnosis=diagnosis_column,
        planned_end=planned_end_column,
    )
    rules = Rules(
        window=window,
        days=days,
        rounding=rounding,
        hours_per_day=hours_per_day,
        sickness_types=tuple(sickness_type or ()),
        all_sickness=all_sickness,
        unlisted=unlisted,
        open_spells=open_spells,
        date_order=date_order,
        questionnaire_date=questionnaire_date.date() if questionnaire_date else None,
        register_start=register_start.date() if register_start else None,
        register_end=register_end.date() if register_end else None,
        loose_ids=loose_ids,
        leave_types=tuple(leave_type or ()),
        keep=tuple(map(_column_and_value, keep or ())),
        ignored_columns=tuple(ignore_column or ()),
        same_day=same_day,
        end_time=end_time,
        timezone=timezone,
        country=country,
        every_year=every_year,
        as_of=as_of.date() if as_of else None,
        outcome=outcome,
        long_spell_days=long_spell_days,
        diagnoses=tuple(diagnosis or ()),
    )
    named = {
        "questionnaire": questionnaire,
        "spells": spells,
        "employment": employment,
        "holidays": holidays,
    }
    inputs = {name: path for name, path in named.items() if path}
    shared = ReadOptions(encoding, separator, decimal, header_row, sheet)
    options = _options_by_file(dict.fromkeys(inputs, shared), file_option or [])
    if holidays and options["holidays"].header_row is None:
        options["holidays"] = replace(options["holidays"], header_row=0)  # it may have none
    _refuse_overwriting(list(inputs.values()), [out, left_out] if left_out else [out])

    with ExitStack() as outputs:
        table_writer = outputs.enter_context(TableWriter(out))
        left_out_writer = outputs.enter_context(TableWriter(left_out)) if left_out else None
        frames = {
            name: read_table(path, text_columns=columns.is_text, options=options[name])
            for name, path in inputs.items()
        }
        for frame in frames.values():
            say_how_read(frame)
        answers = frames.pop("questionnaire", None)
        prepared = prepare_table(answers, **frames, columns=columns, rules=rules)
        for start in range(0, len(prepared.table), _WRITTEN_ROWS):
            table_writer.write(prepared.table.iloc[start : start + _WRITTEN_ROWS])
        if left_out_writer:
            left_out_writer.write(prepared.left_out)
    typer.echo(json.dumps(asdict(prepared.counts)) if as_json else _summary(prepared, rules, out))


def _column_and_value(condition: str) -> tuple[str, str]:
    column, equals, value = condition.partition("=")
    if not (column and equals):
        raise InputError(f"--keep {condition}: expected a form like Status=Approved")
    return column, value


def _options_by_file(
    options: dict[str, "ReadOptions"], overrides: list[str]
) -> dict[str, "ReadOptions"]:
    for override in overrides:
        target, _, value = override.partition("=")
        name, _, key = target.replace("-", "_").partition(".")
        numbered = key == "header_row"
        known = name in options and key in asdict(options[name])
        if not known or not value or (numbered and not value[0].isdecimal()):
            raise InputError(
                f"--file-option {override}: expected a form like spells.header_row=3, "
                f"for one of {', '.join(options)}"
            )
        change: dict[str, Any] = {key: value}
        options[name] = replace(options[name], **change)
    return options


def _refuse_overwriting(inputs: list[Path], outputs: list[Path]) -> None:
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in taken:
            raise InputError(f"{path}: this would overwrite another of the command's files")
        taken.add(path.resolve())


def _summary(prepared: "Prepared", rules: "Rules", out: Path) -> str:
    counts, counting = prepared.counts, prepared.rules
    written = f"{counts.rows:,} of {counts.questionnaires:,} questionnaires"
    if rules.of_workforce:
        written = f"{counts.rows:,} rows of {counts.people:,} people"
    purpose = f"Outcome: {counting.definition}, in {counting.horizon}."
    if rules.as_of:
        purpose = f"It has no outcome: it is for forecasting the year from {rules.as_of}."
    joined = " to ".join(f"{name} of the {table}" for table, name in counts.joined_on.items())
    lines = [
        f"Wrote {written} to {out}.",
        purpose,
        f"Joined {joined}." if len(counts.joined_on) > 1 else f"Person: {joined}.",
        f"The register covers {' to '.join(counts.register_period)}.",
        f"Read {counts.sickness_spells:,} sickness spells and {counts.other_spells:,} others.",
    ]
    notes = {key: f"{note}: {n:,}" for key, note in _NOTES.items() if (n := getattr(counts, key))}
    left_out = []
    for (file, reason), group in prepared.left_out.groupby(["file", "reason"]):
        numbers = group["row"].drop_duplicates().sort_values()
        rows = f"row{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers.head(_SHOWN_ROWS)))}"
        rows += ", ...; --left-out lists all" * (len(numbers) > _SHOWN_ROWS)
        if key := _COUNT_OF_REASON.get(str(reason)):
            notes[key] += f" (from {file} {rows})"
        else:
            left_out.append(f"Left out of {file}, {reason}: {len(group):,} ({rows})")
    lines += [*notes.values(), *left_out]
    if counts.unused_spell_columns:
        lines.append(f"Spell columns not used: {', '.join(counts.unused_spell_columns)}")
    return "\n".join(lines)
