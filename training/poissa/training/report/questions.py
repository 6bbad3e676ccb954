"""The section on a shorter questionnaire: what it asks, and accuracy against its length."""

import math

import numpy as np

from poissa.training.report import svg
from poissa.training.report.blocks import Block, Field, Figure, Section, Table
from poissa.training.report.subject import Subject
from poissa.training.report.svg import ACCENT, FAINT, PALE, SECOND, Drawing, Scale, span
from poissa.training.selection.shortening import Shortening


def questions_section(subject: Subject) -> Section:
    title = "A shorter questionnaire"
    if not (found := subject.training.shortening):
        return Section(title, [])
    if not found.full.questions:
        return Section(title, [share_sentence(found)])
    lengths = [*found.curve, found.full]
    curve_caption = (
        "The gain in MLPD over no predictors on held-out rows, with one standard error. The line "
        "approximates each shorter model from the full one; this model's own point is refitted."
    )
    asked_caption = (
        "A summed scale counts its items; register history and units count nothing. A question "
        "that few splits chose could be swapped for another at little loss."
    )
    columns = (
        Field("predictor", "Predictor"),
        Field("questions", "Questions", "d"),
        Field("share_of_splits", "Chosen in validation splits", ".0%"),
    )
    titles = subject.training.model.questionnaire.titles
    asked = sorted(found.asked, key=lambda each: (not each.cost, -each.splits))
    blocks: list[Block] = [
        f"{share_sentence(found)} The questions were chosen anew in each split of the validation, "
        "so every figure here allows for the choosing.",
        Figure(
            "questions", "Accuracy against the number of questions", _curve(found), curve_caption
        ),
        Table(
            "question-curve",
            "",
            list(map(Field, ("questions", "gain", "gain_se"))),
            [(each.questions, each.gain, each.gain_se) for each in lengths],
        ),
        Table(
            "questions",
            "What the model asks",
            columns,
            [(titles[each.name], each.cost, each.splits) for each in asked],
            asked_caption,
        ),
    ]
    return Section(title, blocks)


def share_sentence(found: Shortening) -> str:
    if not (total := found.full.questions):
        return "None of the predictors needs asking, so there was no questionnaire to shorten."
    asks = f"The model asks {found.short.questions} of {total} question{'s' * (total > 1)}"
    if math.isnan(found.share):
        return f"{asks}. Even all of them show no clear gain, so no share of it can be given."
    what = "the answers"
    if any(not each.cost for each in found.asked):
        what = "all the predictors, those that need no asking included"
    return (
        f"{asks}, and keeps {found.share:.0%} (standard error {found.share_se:.0%}) of the gain "
        f"from {what}."
    )


def _curve(found: Shortening) -> Drawing:
    points = [(each.questions, each.gain, each.gain_se) for each in (*found.curve, found.full)]
    sizes, gains, errors = np.array(points).T
    drawing, short = Drawing(300), found.short
    x = Scale(0, max(sizes[-1], 5), 64, svg.WIDTH - 18)
    y = Scale(*span([0, short.gain], gains - errors, gains + errors), 232, 28)
    svg.draw_axes(drawing, x, y, "gain over no predictors", "questions asked")
    drawing.area(x(sizes), y(gains - errors), y(gains + errors), PALE)
    drawing.line([x.start, x.end], y(found.full.gain), FAINT, 1.5, dashed=True)
    drawing.line(x(sizes), y(gains), ACCENT, 2.2)
    drawing.dot(x(short.questions), y(short.gain), SECOND)
    drawing.legend(
        [("the best of each length", ACCENT), ("this model", SECOND), ("all questions", FAINT)]
    )
    return drawing
