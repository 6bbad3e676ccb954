"""The report on an update, and the part of it that the terminal shows."""

from dataclasses import replace
from pathlib import Path

from poissa.model.summary import is_clear_gain
from poissa.training.evaluation import held_out_evidence
from poissa.training.report import evidence_sections, invitations, performance
from poissa.training.report.blocks import Bullets, Section
from poissa.training.report.page import write_page
from poissa.training.report.wording import without_counts
from poissa.training.updating import Update


def write_update(updated: Update, folder: Path) -> Path:
    """Write report.html, figures/*.svg and tables/*.csv, and return the path of the page."""
    validation, evidence = updated.validation, held_out_evidence(updated.held_out)
    source = (
        f"These figures come from {validation.method}: each new row was forecast by a model that "
        "was updated without it."
    )
    brief = [
        *summary_sentences(updated),
        Bullets(list(map(without_counts, updated.data.notes))),
        *performance.how_well(evidence),
        *performance.where_it_fails(evidence),
    ]
    sections = [
        Section("In brief", brief),
        invitations.invitations_section(evidence),
        evidence_sections.groups_section(evidence),
        replace(evidence_sections.quality_section(evidence, source), appendix=True),
    ]
    subtitle = (
        f"Forecasts of {updated.data.questionnaire.response.name} by "
        f"{updated.parent.uri or 'an earlier model'}, moved to {validation.rows:,} new rows of "
        f"{validation.people:,} people. A few others are set aside at random, for privacy."
    )
    return write_page(folder / "report.html", "Updated sickness absence model", subtitle, sections)


def summary_sentences(updated: Update) -> list[str]:
    """What the update changed, and what the new rows show of it."""
    validation, parent = updated.validation, updated.parent
    means = updated.observed_days, updated.parent_days, updated.updated_days
    if updated.data.questionnaire.response.max_days == 1:
        level = (
            "{:.0%} of the new rows had the outcome. The model forecast {:.0%} before the update"
        )
        level += " and {:.0%} after it."
    else:
        level = "The new rows average {:.1f} days. The model forecast {:.1f} before the update"
        level += " and {:.1f} after it."
    gain = validation.cv_mlpd - parent.mlpd
    verdict = "about as well as"
    if is_clear_gain(abs(gain), parent.gain_se):
        verdict = "clearly better than" if gain > 0 else "worse than"
    answers = "These rows alone do not show that the answers help"
    if validation.learned:
        answers = "The answers clearly help here"
    return [
        level.format(*means),
        f"On held-out new rows it forecasts {verdict} before: MLPD {validation.cv_mlpd:.3f}, "
        f"a change of {gain:+z.3f} ± {parent.gain_se:.3f}.",
        f"{answers}: {validation.gain:+z.3f} ± {validation.gain_se:.3f} over no predictors.",
    ]
