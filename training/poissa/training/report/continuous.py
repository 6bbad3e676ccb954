"""The report on a continuous response, which has no days to count and is never served."""

from functools import partial

import numpy as np

from poissa.model.response_kinds import MEASUREMENT
from poissa.training.report import data, effects, estimates, models, questions, stages
from poissa.training.report.blocks import Alert, Field, Section, Table
from poissa.training.report.subject import Subject
from poissa.training.report.wording import BASELINE, NOT_LEARNED, signed, with_error

_LEVELS = (0.5, 0.9, 0.99)


def _in_brief(subject: Subject) -> Section:
    model, validation = subject.training.model, subject.training.model.validation
    assert validation is not None
    gain = with_error(validation.cv_mlpd - validation.baseline_mlpd, validation.gain_se)
    score = (
        f"The chosen model is {model.name}. By {subject.method}, its mean log predictive density "
        f"(MLPD) is {signed(validation.cv_mlpd)}, a gain of {gain} over {BASELINE}. "
        "An MLPD depends on the response's units; a gain does not."
    )
    use = "A model of a continuous response is for analysis. It is not registered or served."
    return Section("In brief", [*([] if subject.learned else [Alert(NOT_LEARNED)]), score, use])


def _coverage(subject: Subject) -> Section:
    places = np.concatenate(
        [
            MEASUREMENT.predictive(batch.members(piece.model.components)).cdf(piece.data.y[rows])
            for piece in subject.training.held_out
            for rows, batch in piece.model.batches(piece.data.answers)
        ]
    )
    held = [(level, float(np.mean(np.abs(places - 0.5) < level / 2))) for level in _LEVELS]
    columns = Field("interval", "Central interval", ".0%"), Field("held", "Rows inside", ".1%")
    caption = "Each row was forecast by a model that was chosen and fitted without it."
    table = Table("coverage", "Do the intervals hold what they claim?", columns, held, caption)
    return Section("How well it forecasts", [table])


SECTIONS = (
    _in_brief,
    data.data_section,
    _coverage,
    questions.questions_section,
    stages.leave_one_out_section,
    models.leaderboard_section,
    estimates.estimates_section,
    partial(effects.effects_section, response="the response"),
    effects.selection_section,
    stages.pruning_section,
)
