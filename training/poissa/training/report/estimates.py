"""The section on the fitted parameters."""

from dataclasses import astuple

from poissa.training.report.blocks import Block, Field, Section, Table
from poissa.training.report.subject import Subject

_COLUMNS = (
    Field("parameter", "Parameter"),
    Field("estimate", "Estimate", ",.4g"),
    Field("low95", "2.5%", ",.4g"),
    Field("high95", "97.5%", ",.4g"),
)


def estimates_section(subject: Subject) -> Section:
    rows: dict[str, list[tuple[object, ...]]] = {}
    for estimate in subject.training.model.estimates:
        rows.setdefault(estimate.section, []).append(astuple(estimate)[1:])
    blocks: list[Block] = [
        Table(f"estimates-{title}", title, _COLUMNS, members) for title, members in rows.items()
    ]
    introduction = "Fitted to all rows. The limits, where given, are of a 95% credible interval."
    return Section("Fitted parameters", [introduction, *blocks] if blocks else [])
