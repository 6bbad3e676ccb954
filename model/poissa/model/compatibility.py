"""What would go wrong for one model's callers if another model took its place."""

import math
from collections.abc import Iterator

from poissa.model.questionnaire import OTHER, Question, Questionnaire
from poissa.text import fold

_ANY_NUMBER = (-math.inf, math.inf)


def breaking_changes(old: Questionnaire, new: Questionnaire) -> list[str]:
    """Each way in which a record that `old` accepts would be refused, or mean something else."""
    before, after = _answerable(old), _answerable(new)
    changes = []
    for key, question in before.items():
        causes = _narrowings(question, after[key]) if key in after else ["no longer asked"]
        changes += [f"{question.name}: {cause}" for cause in causes]
    changes += [f"{name}: newly required" for name in _newly_required(before, new)]
    accepted = {fold(name) for name in (*new.unused, *(q.name for q in new.inputs))}
    changes += [
        f"{name}: records may no longer carry it"
        for name in old.unused
        if fold(name) not in accepted
    ]
    for part, describe in (("response", _response), ("exposure", _exposure)):
        if fold(describe(old)) != fold(describe(new)):
            changes.append(f"the {part} changes from {describe(old)} to {describe(new)}")
    if old.register and not new.register:
        changes.append("records may no longer carry spells")
    elif old.register and new.register and old.register.definition != new.register.definition:
        before_now = old.register.definition, new.register.definition
        changes.append("the outcome changes from {} to {}".format(*before_now))
    if old.id_column and fold(old.id_column) != fold(new.id_column or ""):
        changes.append(f"{old.id_column}: no longer the id")
    return changes


def _answerable(questionnaire: Questionnaire) -> dict[str, Question]:
    return {fold(q.name): q for whole in questionnaire.questions for q in (whole, *whole.items)}


def _newly_required(before: dict[str, Question], new: Questionnaire) -> Iterator[str]:
    """A table gives a scale as its total or as all of its items, so either may be in use."""
    for question in new.questions:
        known = before.get(fold(question.name))
        added = [item.name for item in question.items if fold(item.name) not in before]
        if known is None and (added or not question.items):
            yield question.name
        elif known is not None and known.items:
            yield from added


def _narrowings(old: Question, new: Question) -> Iterator[str]:
    low, high = new.allowed or _ANY_NUMBER
    if old.levels:
        # A level that becomes pooled is still answered, and the reply says that it was pooled.
        lost = [
            level
            for level in old.levels
            if not (old.pools_other and level == OTHER) and not low <= new.recode(level)[0] <= high
        ]
        if lost:
            yield f"loses the levels {', '.join(lost)}"
        if old.pools_other and not new.pools_other:
            yield "unlisted levels are refused instead of pooled"
    elif new.levels:
        yield "takes levels instead of any number"
    else:
        old_low, old_high = old.allowed or _ANY_NUMBER
        if low > old_low or high < old_high:
            yield f"its range narrows to {low:g} to {high:g}"
    if lost_codes := [code for code in old.missing_codes if code not in new.missing_codes]:
        yield f"no longer reads {', '.join(lost_codes)} as missing"


def _response(questionnaire: Questionnaire) -> str:
    response = questionnaire.response
    if response.any_only:
        return f"{response.name} (any or none)"
    scaled = f", scaled to {response.full_year:g}" if response.rescaled_by else ""
    return f"{response.name} (0 to {response.max_days} days{scaled})"


def _exposure(questionnaire: Questionnaire) -> str:
    if exposure := questionnaire.exposure:
        return f"{exposure.name} (in days)" if exposure.in_days else exposure.name
    return "none"
