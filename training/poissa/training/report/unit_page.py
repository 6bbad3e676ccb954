"""The employer's page: days, absence percentage and cost by unit."""

import math
from dataclasses import astuple, fields
from pathlib import Path

from poissa.errors import require_type
from poissa.model.unit_forecasts import UnitForecast, UnitForecasts
from poissa.training.report.blocks import Alert, Block, Bullets, Field, Section, Table, Tiles
from poissa.training.report.page import write_page
from poissa.training.report.wording import FEW, count

_SHOWN_CAUSES = 8


def write_unit_page(found: UnitForecasts, folder: Path | str, name: str = "") -> Path:
    """Write units.html and tables/*.csv, and return the path of the page.

    Args:
        found: What `forecast_units` returned.
        folder: Where to write. Files of the same names are replaced.
        name: What the page calls the model.

    Example:
        >>> write_unit_page(forecast_units(model, frame, "sex"), "employer").name
        'units.html'
    """
    require_type(found, UnitForecasts, "found", "what forecast_units returns")
    subtitle = f"A forecast of {found.outcome}, for {found.total.members:,} people."
    sections = [
        Section("What to expect", [*_headline(found), _table(found), _numbers(found)]),
        Section("How to read it", [Bullets(_notes(found, name))]),
        Section("Rows left out", _refusals(found)),
    ]
    title = f"Sickness absence by {found.by}"
    return write_page(Path(folder, "units.html"), title, subtitle, sections, brief=True)


def _amount(value: float) -> str:
    """Three significant digits: a forecast knows no more."""
    return f"{float(f'{value:.3g}'):,.0f}"


def _measures(unit: UnitForecast) -> dict[str, tuple[str, str]]:
    """By heading, those figures that are known: each as its mean and its range."""
    days, percent, cost = (astuple(unit)[start : start + 3] for start in (2, 5, 8))
    shown = {"Days": (f"{days[0]:,.0f}", f"{days[1]:,.0f}–{days[2]:,.0f}")}
    if not math.isnan(percent[0]):
        shown["Absence"] = f"{percent[0]:.1f}%", f"{percent[1]:.1f}–{percent[2]:.1f}"
    if not math.isnan(cost[0]):
        shown["Cost"] = _amount(cost[0]), f"{_amount(cost[1])}–{_amount(cost[2])}"
    return shown


def _headline(found: UnitForecasts) -> list[Block]:
    what = {
        "Days": "full-time days of absence" if found.in_full_time else "days of absence",
        "Absence": "of all planned days",
        "Cost": "in cost",
    }
    tiles = [
        (mean, f"{what[heading]}, probably {span}" + "%" * (heading == "Absence"))
        for heading, (mean, span) in _measures(found.total).items()
    ]
    blocks: list[Block] = [Tiles(tiles)]
    if not found.learned:
        blocks.append(
            Alert("The model could not tell people's risks apart, so do not compare the units.")
        )
    return blocks


def _table(found: UnitForecasts) -> Table:
    headings = _measures(found.total)
    columns = [Field("unit", found.by), Field("people", "People", ",")]
    columns += [Field(heading.lower(), heading, "s") for heading in headings]
    rows = []
    for unit in (*found.units, found.total):
        measures = _measures(unit)
        cells = ("{} ({})".format(*measures[key]) if key in measures else None for key in headings)
        rows.append((unit.name, unit.members, *cells))
    title = "Expected, with the 90% range in brackets"
    return Table("units-as-shown", title, columns, rows, strong=[len(rows) - 1], limit=len(rows))


def _numbers(found: UnitForecasts) -> Table:
    columns = [Field(field.name) for field in fields(UnitForecast)]
    return Table("units", "", columns, list(map(astuple, (*found.units, found.total))))


def _notes(found: UnitForecasts, name: str) -> list[str]:
    notes = [
        "The outcome should fall inside its range nine times in ten. The ranges do not add up, "
        "because the units will not all have a bad year at once. An epidemic, or a change in "
        "sick-pay rules, can lie far outside them.",
        "Units differ in their people and their work. A high figure does not show that a unit is "
        "badly run, and says nothing about any one person in it.",
    ]
    if found.in_full_time:
        notes.append("Days are full-time days: a half-timer's day counts as a half.")
    if found.cost_per_day:
        notes.append(f"Costs are at {found.cost_per_day:,.10g} for each day of absence.")
    if found.pooled:
        notes.append(
            f"Units with {FEW} people are pooled, so that no one can be singled out: "
            f"{found.pooled:,} here."
        )
    return [*notes, f"The model is {name}."] if name else notes


def _refusals(found: UnitForecasts) -> list[Block]:
    if not found.refused:
        return ["None: every row of the table is in the figures."]
    causes = [f"{cause} ({count(rows)} rows)" for cause, rows in found.refusals.items()]
    if more := causes[_SHOWN_CAUSES:]:
        causes[_SHOWN_CAUSES:] = [f"{len(more)} more causes"]
    text = (
        f"Rows refused for an unusable answer: {found.refused:,} of "
        f"{found.refused + found.total.members:,}. They are in none of the figures, so the totals "
        "are too low by those people's days."
    )
    return [text, Bullets(causes)]
