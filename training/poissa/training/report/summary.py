"""The report's opening, for a medical director: what, for whom, how well, and where it fails."""

from poissa.model import Model
from poissa.model.history.features import HISTORY_COLUMNS
from poissa.model.summary import Comparison
from poissa.training.report import participants, performance
from poissa.training.report.blocks import Alert, Block, Bullets, Facts, Heading, Section
from poissa.training.report.effects import change_name
from poissa.training.report.subject import Subject
from poissa.training.report.wording import NOT_LEARNED, case_name, listed, signed

_SHOWN_LEAKS, _SHOWN_FINDINGS = 10, 5


def in_brief(subject: Subject) -> Section:
    warnings = [*([] if subject.learned else [NOT_LEARNED]), *subject.leaks[:_SHOWN_LEAKS]]
    blocks: list[Block] = [
        *map(Alert, warnings),
        Facts(_facts(subject)),
        *performance.how_well(subject.evidence),
        *performance.where_it_fails(subject.evidence),
        *_associations(subject),
    ]
    return Section("In brief", blocks)


def _facts(subject: Subject) -> list[tuple[str, str]]:
    data = subject.data
    questionnaire, rules = data.questionnaire, data.questionnaire.register
    whom = f"People like the {subject.people:,} that it learned from"
    whom += (
        f", in {' to '.join(map(str, dict.fromkeys(rules.years)))}."
        if rules and rules.years
        else "."
    )
    asked = [title for name, title in questionnaire.titles.items() if name not in HISTORY_COLUMNS]
    if len(asked) < len(questionnaire.names):
        asked.insert(0, "Earlier absence")
    inputs = listed(asked, 6) or "No predictors"
    tested = (
        f"By {subject.method}. The figures here are for {subject.evidence.overall.rows:,} rows "
        "that it had not seen. They show nothing of other workplaces."
    )
    return [
        ("What is forecast", participants.outcome(questionnaire)),
        ("For whom", whom),
        ("From what", f"{inputs}."),
        ("How it was tested", tested),
    ]


def _associations(subject: Subject) -> list[Block]:
    explanation, heading = subject.training.explanation, Heading("The surest associations")
    if not subject.data.questionnaire.questions:
        return []
    surest: dict[tuple[str, str], Comparison] = {}
    for each in (step.comparison for step in explanation.variables.selected):
        # The joint rule is one-sided, so its last pick can have an interval that includes zero.
        if each.low95 * each.high95 > 0:
            surest.setdefault((each.question, each.level), each)
    if not surest:
        return [
            heading,
            "No single answer's association with absence is sure enough to single out.",
        ]
    findings = [_finding(explanation.model, each) for each in surest.values()]
    text = "Between people who are otherwise alike, with 95% intervals. They need not be causes."
    return [heading, text, Bullets(findings[:_SHOWN_FINDINGS])]


def _finding(model: Model, sure: Comparison) -> str:
    """The change that is sure and, beside it, that in total days."""
    same = (sure.question, sure.level, "days")
    days = [each for each in model.comparisons if (each.question, each.level, each.outcome) == same]
    last_day = model.questionnaire.response.max_days
    sizes = [_size(each, last_day) for each in dict.fromkeys([sure, *days])]
    return f"{change_name(model, sure)} → {'; '.join(sizes)}"


def _size(comparison: Comparison, last_day: int) -> str:
    scale = comparison.typical_change * (100 if comparison.outcome == "any" else 1)
    direction, sign = ("more", 1) if comparison.mean > 0 else ("fewer", -1)
    low, high = sorted(sign * scale * end for end in (comparison.low95, comparison.high95))
    what = {
        "any": f"in 100 have {case_name(1, last_day)}",
        "days_if_any": "days when absent",
        "days": "days a person",
    }[comparison.outcome]
    size = f"{abs(scale * comparison.mean):.1f} {direction} {what}"
    return f"{size} ({signed(low, '.1f')} to {signed(high, '.1f')})"
