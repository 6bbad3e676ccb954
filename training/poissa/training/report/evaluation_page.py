"""The page that `poissa evaluate --out` writes, and the part of it that the terminal shows."""

from pathlib import Path

from poissa.errors import require_type
from poissa.training.evaluation import Evaluation
from poissa.training.report import evidence_sections as sections
from poissa.training.report import evidence_tables as tables
from poissa.training.report import invitations, misses, performance
from poissa.training.report.blocks import Alert, Bullets, Section, Table
from poissa.training.report.page import write_page
from poissa.training.report.wording import NOT_LEARNED, count, verdict, without_small_counts

TRAINING_TABLE = (
    "This is the table that the model was trained on, so these figures are too good. Evaluate it "
    "on new rows, or read the held-out figures in its training report."
)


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
    brief = [
        *map(Alert, first_warnings(found)),
        *performance.how_well(evidence),
        *performance.where_it_fails(evidence),
        *map(misses.totals_sentence, found.totals),
        Bullets([*notes, *map(without_small_counts, found.notes)]),
    ]
    parts = [
        Section("In brief", brief),
        invitations.invitations_section(evidence),
        Section("Against the rival", _rivalry(found, name, rival)),
        sections.quality_section(evidence, source, found.baseline_is_best),
        sections.groups_section(evidence),
        Section("Did the groups' totals hold?", _totals(found)),
    ]
    path = Path(folder, "evaluation.html")
    return write_page(path, "Evaluation of forecasts", _scope(found, name), parts)


def summary_blocks(found: Evaluation, name: str, rival: str = "") -> list[str | Table]:
    evidence, overall = found.evidence, found.evidence.overall
    blocks: list[str | Table] = [
        *first_warnings(found),
        _scope(found, name),
        *misses.miss_sentences(evidence),
        *sections.baseline_verdict(evidence, found.baseline_is_best),
        *misses.no_miss_sentences(evidence),
        *map(misses.totals_sentence, found.totals),
        *invitations.sentences(evidence),
        "",
        *invitations.tables(evidence),
        tables.baseline_table(overall),
        misses.ratio_table(evidence),
        tables.threshold_table(evidence),
        *([tables.coverage_table(overall)] if evidence.last_day > 1 else []),
        tables.top_share_table(evidence),
    ]
    for each in evidence.breakdowns:
        blocks += (
            [sections.hidden_note(each)] if each.hidden else sections.group_tables(each, evidence)
        )
    return [*blocks, *_totals(found), *_rivalry(found, name, rival)]


def first_warnings(found: Evaluation) -> list[str]:
    """What a reader must know before any figure."""
    warnings = [NOT_LEARNED] if found.learned is False else []
    return [*warnings, TRAINING_TABLE] if found.training_table else warnings


def _totals(found: Evaluation) -> list[Table]:
    return [misses.totals_table(test) for test in found.totals if test.groups]


def _scope(found: Evaluation, name: str) -> str:
    overall = found.evidence.overall
    scope = f"{name}, on {overall.rows:,} rows of {overall.people:,} people."
    return f"{scope} The outcome is {found.outcome}." if found.outcome else scope


def _rivalry(found: Evaluation, name: str, rival: str) -> list[str | Table]:
    if not (other := found.against):
        return []
    overall, theirs = found.evidence.overall, (other.mlpd, other.rps)
    return [
        tables.score_table("rival", "rival", overall, theirs, other.mlpd_gain, other.rps_gain),
        verdict(other.mlpd_gain, name, f"its rival, {rival}"),
    ]
