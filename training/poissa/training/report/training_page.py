"""The report on one training run."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from poissa.errors import require_type
from poissa.model.response_kinds import MEASUREMENT
from poissa.training.report import (
    continuous,
    data,
    effects,
    estimates,
    evidence_sections,
    invitations,
    models,
    overview,
    participants,
    questions,
    stages,
    summary,
)
from poissa.training.report.blocks import Section
from poissa.training.report.page import write_page
from poissa.training.report.subject import Subject
from poissa.training.report.wording import BASELINE
from poissa.training.result import Training


def _quality(subject: Subject) -> Section:
    source = (
        f"These figures come from {subject.method} ({subject.evidence.overall.rows:,} rows). Each "
        "row was forecast by a model that was chosen and fitted without it. The baseline is "
        f"{BASELINE}: its forecast is the same whatever the answers."
    )
    return evidence_sections.quality_section(subject.evidence, source)


# In order. To add a section, list its function; one that returns no blocks is left out.
SECTIONS: tuple[Callable[[Subject], Section], ...] = (
    summary.in_brief,
    lambda subject: invitations.invitations_section(subject.evidence),
    lambda subject: data.data_section(
        subject, data.absence_tiles(subject), participants.blocks(subject)
    ),
    lambda subject: evidence_sections.groups_section(subject.evidence),
    effects.effects_section,
    questions.questions_section,
    overview.caveats,
    overview.model_card,
)
APPENDIX: tuple[Callable[[Subject], Section], ...] = (
    _quality,
    stages.leave_one_out_section,
    models.leaderboard_section,
    estimates.estimates_section,
    effects.selection_section,
    stages.pruning_section,
)


def write_report(training: Training, folder: Path | str) -> Path:
    """Write report.html, figures/*.svg and tables/*.csv, and return the path of the page.

    Args:
        training: What `train` returned.
        folder: Where to write. Files of the same names are replaced.

    Example:
        >>> write_report(training, "report").name
        'report.html'
    """
    require_type(training, Training, "training", "what poissa.training.train returns")
    subject = Subject.of(training)
    data = subject.data
    subtitle = (
        f"Forecasts of {data.questionnaire.response.name}, learned from {len(data):,} rows of "
        f"{subject.people:,} people."
    )
    title, builders, appendix = "Sickness absence model", SECTIONS, APPENDIX
    if data.kind == MEASUREMENT:
        title, builders, appendix = "Regression model", continuous.SECTIONS, ()
    sections = [build(subject) for build in builders]
    sections += [replace(build(subject), appendix=True) for build in appendix]
    return write_page(Path(folder, "report.html"), title, subtitle, sections)
