"""The nurse's page: one person's risk in plain words and one picture."""

import math
from pathlib import Path

from poissa.errors import InputError, require_type
from poissa.model.person_risk import PersonRisk
from poissa.tables.source import plain_errors
from poissa.tables.writing import private_file
from poissa.training.report.blocks import Alert, Block, Bullets, Facts, Figure, Section
from poissa.training.report.page import render_page
from poissa.training.report.svg import INK, PALE, SECOND, Drawing
from poissa.training.report.wording import labelled, listed

_FOOTER = (
    "Confidential health data about one person, for their occupational-health care. It is not for "
    "their employer, or for any decision about employment."
)
_STEP, _PANEL = 17, 190  # between dots, and between the two pictures


def write_person_page(risk: PersonRisk, path: Path | str, name: str = "") -> Path:
    """Write one HTML file that only its owner can read, and nothing else.

    Args:
        risk: What `explain_person` returned.
        path: The file, which ends in .html.
        name: What the page calls the model.

    Example:
        >>> risk = explain_person(model, frame, frame["employee_id"][0])
        >>> write_person_page(risk, "page.html").name
        'page.html'
    """
    require_type(risk, PersonRisk, "risk", "what explain_person returns")
    path = Path(path)
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{path}: the page's name must end in .html")
    sections = [
        Section("The forecast", _forecast(risk)),
        Section("The answers that matter most", _reasons(risk)),
        Section("What the forecast cannot say", [Bullets(_limits(risk))]),
    ]
    subtitle = f"Person {risk.person}. A forecast of {risk.outcome}."
    footer = f"{_FOOTER} The model is {name}." if name else _FOOTER
    page = render_page("Risk of sickness absence", subtitle, sections, footer)
    with plain_errors(path), private_file(path) as file:
        file.write(page.encode())
    return path


def _in_100(chance: float) -> str:
    if chance < 0.005:
        return "fewer than 1 in 100"
    return "more than 99 in 100" if chance >= 0.995 else f"{_hundredths(chance)} in 100"


def _hundredths(chance: float) -> int:
    return math.floor(100 * chance + 0.5)


def _forecast(risk: PersonRisk) -> list[Block]:
    event = risk.event or f"{risk.days} or more days of absence{risk.cause}"
    blocks: list[Block] = []
    if risk.learned is False:
        blocks.append(
            Alert(
                "When it was tested, this model could not tell people's risks apart. Read nothing "
                "into a difference from the overall figure."
            )
        )
    sentence = (
        f"{_in_100(risk.chance)} people who answer like this go on to have {event}, against "
        f"{_in_100(risk.overall_chance)} overall."
    )
    caption = "Each dot is a person, and the dark ones are those to whom it happens."
    blocks += [
        sentence[0].upper() + sentence[1:],
        Figure("people", "Out of 100 people", _icon_arrays(risk), caption),
    ]
    if not math.isnan(risk.median_days):
        half, most = (
            f"{days:.0f} {'day' if days == 1 else 'days'} or fewer" if days else "no absence"
            for days in (risk.median_days, risk.q90_days)
        )
        only = f" Only absence{risk.cause} counts here." if risk.cause else ""
        start = "" if half == most else f"half of such people have {half}, and "
        blocks.append(f"At least {start}9 in 10 have {most}.{only}")
    if risk.part_year:
        blocks.append(f"Both figures cover only this person's time at risk: {risk.part_year}.")
    return blocks


def _icon_arrays(risk: PersonRisk) -> Drawing:
    drawing = Drawing(48 + 10 * _STEP, _PANEL + 10 * _STEP)
    panels = ("Who answer like this", risk.chance), ("Overall", risk.overall_chance)
    for left, (title, chance) in zip((0, _PANEL), panels, strict=True):
        drawing.text(left + 2, 10, title, "start", fill=INK, font_size=13, font_weight=600)
        drawing.text(left + 2, 29, _in_100(chance), "start", font_size=13)
        for dot in range(100):
            x, y = left + _STEP * (dot % 10 + 0.5), 44 + _STEP * (dot // 10 + 0.5)
            drawing.add(
                "circle", cx=x, cy=y, r=6.5, fill=SECOND if dot < _hundredths(chance) else PALE
            )
    return drawing


def _reasons(risk: PersonRisk) -> list[Block]:
    if not risk.reasons:
        return ["No single answer makes a clear difference to this forecast."]
    facts = []
    for reason in risk.reasons:
        direction = "a higher" if reason.reference_chance < risk.chance else "a lower"
        given, usual = _told_apart(risk.chance, reason.reference_chance)
        text = (
            f"Goes with {direction} risk: {given}, against {usual} with {reason.reference_answer}."
        )
        if reason.details:
            text += f" {reason.details}."
        facts.append((labelled(reason.question, reason.answer), text))
    return ["Each is set against a typical answer, with the others left as they are.", Facts(facts)]


def _told_apart(*chances: float) -> list[str]:
    """Out of the fewest people that give different whole numbers."""
    for people in (100, 1000, 10_000):
        counts = [math.floor(people * chance + 0.5) for chance in chances]
        if len(set(counts)) == len(counts) and all(counts):
            break
    return [f"{count or 'fewer than 1'} in {people:,}" for count in counts]


def _limits(risk: PersonRisk) -> list[str]:
    limits = [
        "Whether it will happen to this person. Much absence comes from infections and accidents "
        "that no one foresees.",
        "Why. The answers go with absence in other people; changing one need not change the risk.",
        "Anything about diagnosis, fitness for work or willingness to work, or about what the "
        "person knows and was not asked.",
    ]
    if risk.unanswered:
        limits.append(
            f"What these would have added, had they been known: {listed(risk.unanswered, 6)}."
        )
    if risk.unusual:
        limits.append(f"Much about answers as rare as these: {listed(risk.unusual, 6)}.")
    if risk.learned is None:
        limits.append("How well it works: this model was not tested on people it had not seen.")
    return limits
