"""The caveats and the model card."""

from datetime import UTC, datetime
from importlib.metadata import version

from poissa.model.questionnaire import Questionnaire
from poissa.model.team_sharing import Sharing
from poissa.training.evaluation.figures import Figures
from poissa.training.report.blocks import Bullets, Facts, Section
from poissa.training.report.subject import Subject
from poissa.training.report.wording import (
    BASELINE,
    listed,
    signed,
    with_error,
)

_SMALL_STUDY = 1000


def caveats(subject: Subject) -> Section:
    items = [
        "A forecast is a range of possibilities for people who answer alike. Much absence comes "
        "from infections and accidents that no questionnaire foresees.",
        "Effects are associations. They do not show what an intervention would achieve, and "
        "answers that go together share the credit.",
        "The model knows only the people who answered, in their period, under their sick-pay "
        "rules. Check it with poissa evaluate before using it elsewhere, and as time passes.",
        *_findings(subject),
    ]
    return Section("Before you rely on it", [Bullets(items)])


def _findings(subject: Subject) -> list[str]:
    """The caveats that this run's own figures call for."""
    overall, items = subject.evidence.overall, []
    if subject.leaks:
        items.append("A likely leak was found. If it is one, every figure here is too good.")
    if subject.evidence.misses:
        items.append("Some forecasts are clearly too high or too low; the summary says where.")
    if subject.people < _SMALL_STUDY:
        items.append(
            f"With {subject.people:,} people, only strong associations can be found. One that is "
            "not selected may still be real."
        )
    if subject.evidence.last_day > 1 and _covers_too_little(overall):
        items.append("The 90% intervals held fewer outcomes than they should: they are too narrow.")
    if not subject.data.questionnaire.id_column:
        items.append(
            "No id column was given, so each row counts as a different person. If people have "
            "several rows, name it and train again: both the scores and the rule of 10 need it."
        )
    return items


def _covers_too_little(overall: Figures) -> bool:
    held = next(each.randomised for each in overall.coverage if each.level == 0.9)
    return bool(0.9 - held > max(0.02, 2 * (0.9 * 0.1 / overall.people) ** 0.5))


def model_card(subject: Subject) -> Section:
    training, overall = subject.training, subject.evidence.overall
    model, fitting = training.model, training.study.fitting
    score = f"MLPD {signed(overall.mlpd)} by {subject.method}."
    if overall.mlpd_gain:
        gain = with_error(overall.mlpd_gain.mean, overall.mlpd_gain.se)
        score += f" Gain over {BASELINE}: {gain}."
    facts = [
        ("Model", model.name),
        ("Forecasts", _response(model.questionnaire)),
        ("Asks for", listed(list(model.questionnaire.titles.values()), 60) or "Nothing."),
        ("Trained on", f"{len(subject.data):,} rows of {subject.people:,} people."),
        ("Performance", score),
        *([("Team totals", _sharing(model.sharing))] if subject.evidence.last_day > 1 else []),
        (
            "Meant for",
            "Occupational-health staff who plan services and offer voluntary support, with a "
            "person making every decision.",
        ),
        (
            "Not meant for",
            "Hiring, dismissal, pay, promotion, insurance or diagnosis. One person's forecast is "
            "health data, and is not for their employer.",
        ),
        ("Privacy", "The model stores no one's answers or id, and no group of under 10 people."),
        (
            "Settings",
            f"Priors: {fitting.priors}. Inference: {fitting.inference}. Hyperparameters: "
            f"{fitting.hyperparameters}. Imputations: {fitting.imputations}. "
            f"Seed: {training.study.seed}. An option in the model's name takes precedence.",
        ),
        ("Made", f"{datetime.now(UTC):%Y-%m-%d}, by poissa {version('poissa')}."),
    ]
    return Section("Model card", [Facts(facts)])


def _sharing(sharing: Sharing) -> str:
    team_sd = max(sharing.team_sd, sharing.new_team_sd)
    team, year = (
        f"learned from {column}" if column else "the default"
        for column in (sharing.team_column, sharing.year_column)
    )
    return (
        f"Their intervals let a team's days differ from what its answers suggest by an sd of "
        f"{team_sd:.0%} ({team}), and a year's by {sharing.year_sd:.0%} ({year})."
    )


def _response(questionnaire: Questionnaire) -> str:
    response, exposure = questionnaire.response, questionnaire.exposure
    if response.max_days == 1:
        text = f"The chance that {response.name} is above 0"
    else:
        text = f"The probability of each value of {response.name}, from 0 to {response.max_days}"
    if response.rescaled_by:
        text += f", rescaled by {response.rescaled_by} to a year of {response.full_year:g} days"
    return text + (f", allowing for the time at risk in {exposure.name}." if exposure else ".")
