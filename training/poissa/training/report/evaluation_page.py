"""The page that `poissa evaluate --out` writes, and the part of it that the terminal shows."""

from pathlib import Path

from poissa.errors import require_type
from poissa.training.evaluation import Evaluation
from poissa.training.report import evidence_sections as sections
from poissa.training.report import evidence_tables as tables
from poissa.training.report.blocks import Bullets, Section, Table
from poissa.training.report.page import write_page
from poissa.training.report.wording import count, verdict


def write_evaluation(found: Evaluation, folder: Path | str, name: str, rival: str = "") -> Path:
    """Write evaluation.html, figures/*.svg and tables/*.csv, and return the path of the page.

    Args:
        found: What `evaluate` returned.
        folder: Where to write. Files of the same names are replaced.
        name: What the page calls the model.
        rival: What it calls the model given as `against`.

    Example:
        >>> found = evaluate(model, simulate_cohort(200, seed=2))
        >>> write_evaluation(found, "evaluation", "This year's model").name
        'evaluation.html'
    """
    require_type(found, Evaluation, "found", "what evaluate returns")
    evidence = found.evidence
    left_out = (found.no_response, "for having no response"), (found.refused, "as refused")
    notes = [f"Rows left out {why}: {count(rows)}." for rows, why in left_out if rows]
    source = "The figures are honest only if the model was not trained on these rows."
    parts = [
        Section("In brief", [*sections.headline(evidence), Bullets([*notes, *found.notes])]),
        Section("Against the rival", _rivalry(found, name, rival)),
        sections.quality_section(evidence, source),
        sections.groups_section(evidence),
    ]
    path = Path(folder, "evaluation.html")
    return write_page(path, "Evaluation of forecasts", _scope(found, name), parts)


def summary_blocks(found: Evaluation, name: str, rival: str = "") -> list[str | Table]:
    evidence, overall = found.evidence, found.evidence.overall
    return [
        _scope(found, name),
        *sections.baseline_verdict(evidence),
        "",
        tables.baseline_table(overall),
        tables.threshold_table(overall),
        *([tables.coverage_table(overall)] if evidence.last_day > 1 else []),
        tables.top_share_table(evidence),
        *(
            sections.hidden_note(each) if each.hidden else tables.group_table(each, evidence)
            for each in evidence.breakdowns
        ),
        *_rivalry(found, name, rival),
    ]


def _scope(found: Evaluation, name: str) -> str:
    overall = found.evidence.overall
    return f"{name}, on {overall.rows:,} rows of {overall.people:,} people."


def _rivalry(found: Evaluation, name: str, rival: str) -> list[str | Table]:
    if not (other := found.against):
        return []
    overall, theirs = found.evidence.overall, (other.mlpd, other.rps)
    return [
        tables.score_table("rival", "rival", overall, theirs, other.mlpd_gain, other.rps_gain),
        verdict(other.mlpd_gain, name, f"its rival, {rival}"),
    ]
