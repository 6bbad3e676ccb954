"""The sections on what the model says of the predictors: comparisons, curves and selection."""

from collections import Counter
from dataclasses import astuple

import numpy as np

from poissa.model import Model
from poissa.model.summary import Comparison
from poissa.training.analysis.curves import Curve
from poissa.training.analysis.variables import CERTAINTY
from poissa.training.report import charts
from poissa.training.report.blocks import Block, Field, Figure, Folded, Heading, Section, Table
from poissa.training.report.subject import Subject
from poissa.training.report.wording import labelled, listed, outcome_titles, probability
from poissa.training.result import Explanation

_PLOTTED_CHANGES, _OPEN_CURVES, _PLOTTED_CURVES, _PLOTTED_LEVELS = 36, 4, 40, 12
_CROWDED_LEVELS = 6
_UNITS = {"any": "change in chance", "days_if_any": "change in days", "days": "change in days"}
_UNITS |= {"mean": "change in the mean", "sd": "change in the sd"}


def effects_section(subject: Subject, response: str = "absence") -> Section:
    training, title = subject.training, f"What goes with {response}"
    explanation = training.explanation
    if not strongest_first(explanation.model):
        return Section(title, ["The model uses no predictors, so it has no effects to show."])
    introduction = (
        "How the forecast differs between people who differ in one answer and are otherwise "
        f"alike. These are associations, not causes: changing an answer need not change {response}."
    )
    if training.pruned:
        introduction += f" This is the first stage, {explanation.model.name}, before pruning."
    if exposure := explanation.model.questionnaire.exposure:
        introduction += f" Figures are for {exposure.name} = {exposure.reference:g}."
    return Section(title, [introduction, *explanation_blocks(explanation, "")])


def explanation_blocks(explanation: Explanation, prefix: str) -> list[Block]:
    """Blocks on one model's associations. `prefix` starts the names of their files."""
    changes = strongest_first(explanation.model)
    if not changes:
        return []
    order = list(dict.fromkeys(question for question, _ in changes))
    return [
        *_comparisons(explanation.model, changes, prefix),
        *_curves(
            explanation.curves,
            {name: explanation.model.questionnaire.titles[name] for name in order},
            prefix,
        ),
    ]


def strongest_first(model: Model) -> dict[tuple[str, str], dict[str, Comparison]]:
    """The comparisons of each question and level that the model uses, by outcome."""
    changes: dict[tuple[str, str], dict[str, Comparison]] = {}
    for each in model.comparisons:
        changes.setdefault((each.question, each.level), {})[each.outcome] = each

    def size(outcomes: dict[str, Comparison]) -> float:
        main = outcomes.get("days") or outcomes.get("mean") or outcomes["any"]
        return abs(main.mean) * main.typical_change

    used = [pair for pair in changes.items() if any(map(_is_used, pair[1].values()))]
    return dict(sorted(used, key=lambda pair: -size(pair[1])))


def change_name(model: Model, comparison: Comparison) -> str:
    question = model.questionnaire.questions[model.questionnaire.names.index(comparison.question)]
    title = model.questionnaire.titles[question.name]
    if comparison.level:
        return labelled(title, f"{comparison.level} vs {question.reference_answer}")
    if question.levels:
        return labelled(title, f"a step towards {question.levels[-1]}")
    return labelled(title, f"{comparison.typical_change:,.10g} higher")


def _is_used(comparison: Comparison) -> bool:
    return (comparison.high95 - comparison.low95) * comparison.typical_change > 1e-9


def _limits(comparison: Comparison) -> list[float]:
    """A comparison's mean and intervals, scaled to the change that `change_name` describes."""
    scale = comparison.typical_change if _is_used(comparison) else np.nan
    return [scale * value for value in astuple(comparison)[3:8]]


def _comparisons(
    model: Model, changes: dict[tuple[str, str], dict[str, Comparison]], prefix: str
) -> list[Block]:
    # A category of many levels must not crowd out the other predictors.
    levels = Counter[str]()
    shown = []
    for (question, _), outcomes in changes.items():
        levels[question] += 1
        if len(changes) <= _PLOTTED_CHANGES or levels[question] <= _CROWDED_LEVELS:
            shown.append(outcomes)
    del shown[_PLOTTED_CHANGES:]
    panels = [
        charts.IntervalPanel(
            title, _UNITS[key], np.array([_limits(each[key]) for each in shown]), key == "any"
        )
        for key, title in outcome_titles(shown[0]).items()
    ]
    labels = [change_name(model, next(iter(each.values()))) for each in shown]
    caption = (
        "Thick lines are 50% and thin lines 95% credible intervals; grey ones include zero. A "
        "number is raised by two standard deviations, which makes it comparable with a yes-or-no "
        "answer."
    )
    if "any" in shown[0]:
        caption += " Changes in chance are in percentage points."
    if "days_if_any" in shown[0]:
        caption += (
            " The first panel is the zero part of the forecast, and the second the count part."
        )
    if len(shown) < len(changes):
        caption += (
            f" The {len(shown)} largest are drawn, at most {_CROWDED_LEVELS} for a predictor; "
        )
        caption += f"tables/{prefix}comparisons.csv has all."
    keys = "predictor level outcome per_unit low50 high50 low95 high95 plotted_change"
    name, title = f"{prefix}comparisons", "Average predictive comparisons, largest first"
    return [
        Figure(name, title, charts.forest(labels, panels), caption),
        Table(name, "", list(map(Field, keys.split())), list(map(astuple, model.comparisons))),
    ]


def _curves(curves: tuple[Curve, ...], titles: dict[str, str], prefix: str) -> list[Block]:
    found = {(curve.question, curve.outcome): curve for curve in curves}
    outcomes = outcome_titles({curve.outcome for curve in curves})
    figures = [
        _curve_figure([found[name, key] for key in outcomes if (name, key) in found], title, prefix)
        for name, title in list(titles.items())[:_PLOTTED_CURVES]
    ]
    rows = [
        (curve.question, curve.outcome, *point)
        for curve in curves
        for point in zip(
            curve.levels or [f"{code:.6g}" for code in curve.codes],
            *(values.tolist() for values in (curve.mean, curve.low, curve.high)),
            strict=True,
        )
    ]
    keys = "predictor", "outcome", "answer", "mean", "low95", "high95"
    rest = figures[_OPEN_CURVES:]
    return [
        Heading("Response curves"),
        "The forecast as one answer varies and the others stay at their averages, with its 95% "
        "credible band. The curves stop short of the most extreme answers.",
        *figures[:_OPEN_CURVES],
        *([Folded("More curves", rest)] if rest else []),
        Table(f"{prefix}curves", "", list(map(Field, keys)), rows),
    ]


def _curve_figure(curves: list[Curve], title: str, prefix: str) -> Figure:
    name, levels, caption = curves[0].question, curves[0].levels, ""
    if not levels:
        return Figure(f"{prefix}curve-{name}", title, charts.curve_panels(curves))
    shown = np.arange(len(levels))
    if len(levels) > _PLOTTED_LEVELS:
        ranked, half = np.argsort(-curves[-1].mean), _PLOTTED_LEVELS // 2
        shown = np.r_[ranked[:half], ranked[-half:]]
        caption = f"The {half} highest and {half} lowest of {len(levels)} levels."
    titles = outcome_titles({curve.outcome for curve in curves})
    panels = [
        charts.IntervalPanel(
            titles[curve.outcome],
            "",
            np.array([curve.mean, curve.mean, curve.mean, curve.low, curve.high]).T[shown],
            curve.outcome == "any",
        )
        for curve in curves
    ]
    drawing = charts.forest([levels[code] for code in shown], panels, signed=False)
    return Figure(f"{prefix}curve-{name}", title, drawing, caption)


def selection_section(subject: Subject) -> Section:
    title, explanation = "Which associations are sure", subject.training.explanation
    model, selection = explanation.model, explanation.variables
    if not strongest_first(model):
        return Section(title, [])
    joint = {step.comparison: step.joint_probability for step in selection.selected}
    chosen = list(joint)
    if (step := selection.first_left_out) and _is_used(step.comparison):
        joint[step.comparison] = step.joint_probability
    titles = outcome_titles({each.outcome for each in model.comparisons})
    rows = [
        (
            change_name(model, each),
            titles[each.outcome],
            "higher" if each.mean > 0 else "lower",
            joint.get(each),
            "yes" if each in chosen else "no",
            "yes" if each in selection.marginal else "no",
        )
        for each in dict.fromkeys([*joint, *selection.marginal])
    ]
    columns = (
        Field("change", "Change"),
        Field("outcome", "Outcome"),
        Field("direction", "Goes"),
        Field("joint_probability", "All signs right so far", probability),
        Field("joint_rule", "Joint rule", "s"),
        Field("interval_rule", "Interval rule", "s"),
    )
    names = list(dict.fromkeys(model.questionnaire.titles[each.question] for each in chosen))
    text = (
        "Among many predictors, some intervals exclude zero by luck. The joint rule (Bayesian "
        "multiple comparisons) takes the surest first, and stops when the probability that all "
        f"their directions are right would fall below {CERTAINTY:.0%}. The laxer interval rule "
        "takes every one whose own 95% interval excludes zero. The joint rule selects "
        f"{listed(names) or 'nothing'}."
    )
    table = Table("selection", "Variable selection", columns, rows)
    return Section(title, [text, table])
