"""Words and numbers as the pages show them."""

import math
import re
from collections.abc import Collection, Sequence

from poissa.model.privacy import MIN_PEOPLE
from poissa.training.evaluation.evidence import DayBin
from poissa.training.selection.paired import Difference

FEW = f"fewer than {MIN_PEOPLE}"
BASELINE = "the best model without predictors"
NOT_LEARNED = (
    "The model did not learn from the answers: on rows that it had not seen, it forecast no "
    "better than a model without predictors, or not clearly so. Do not use it to rank people."
)
_TITLES = {
    "any": "Chance of any absence",
    "days_if_any": "Days, if absent",
    "days": "Total days",
    "mean": "Mean response",
    "sd": "Residual sd",
}


def outcome_titles(outcomes: Collection[str]) -> dict[str, str]:
    """The titles of a model's `outcomes`, in the order of their panels."""
    titles = _TITLES if "days" in outcomes else _TITLES | {"any": "Chance of the outcome"}
    return {key: title for key, title in titles.items() if key in outcomes}


def event_name(days: int, last_day: int) -> str:
    """A yes-or-no model's outcome need not be any absence."""
    if last_day == 1:
        return "The outcome"
    return "Any absence" if days == 1 else f"{days} or more days"


def case_name(days: int, last_day: int) -> str:
    """What a case went on to have."""
    return event_name(days, last_day).lower()


def labelled(label: str, text: str) -> str:
    """A label may be a whole question, with its own punctuation."""
    return f"{label}{' ' if label.endswith(('?', ':')) else ': '}{text}" if text else label


def day_range(days: DayBin) -> str:
    if days.last is None:
        return f"{days.first}+"
    return str(days.first) if days.first == days.last else f"{days.first}–{days.last}"


def count(number: int) -> str:
    return FEW if 0 < number < MIN_PEOPLE else f"{number:,}"


def without_counts(note: str) -> str:
    """For a page that is registered: two versions' counts would differ by one person's rows."""
    return re.sub(r" [\d,]+ rows\b", " some rows", re.sub(r", the first at row \d+", "", note))


def signed(value: float, style: str = ".3f") -> str:
    return format(value, f"z{style}").replace("-", "−")


def probability(value: float) -> str:
    """A percentage that stops short of 0 and 100, since simulation cannot show certainty."""
    return "> 99%" if value > 0.99 else "< 1%" if value < 0.01 else f"{value:.0%}"


def listed(names: Sequence[str], limit: int = 12) -> str:
    shown = [*names[:limit], f"{len(names) - limit} more"] if len(names) > limit else list(names)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def with_error(value: float, se: float) -> str:
    return f"{signed(value)} (standard error {se:.3f})" if math.isfinite(se) else signed(value)


def verdict(gain: Difference, first: str, second: str) -> str:
    """A gain in MLPD of `first` over `second`, as a sentence."""
    if abs(gain.mean) < 1e-9:
        return f"{first} makes the same forecasts as {second}."
    chance = gain.p_positive
    if chance >= 0.95:
        claim = "forecasts better than" if chance < 0.99 else "forecasts clearly better than"
    else:
        claim = "forecasts worse than" if chance <= 0.05 else "cannot be told apart from"
    return (
        f"{first} {claim} {second}: its gain in MLPD is {with_error(gain.mean, gain.se)}, "
        f"and the probability that it is the better one is {probability(chance)}."
    )


def without_small_counts(note: str) -> str:
    """A note's count of a few rows is for the analyst's terminal, not for a page to hand on."""
    return re.sub(r" \d rows\b", f" {FEW} rows", note)
