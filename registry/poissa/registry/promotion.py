"""The promotion rule: whether a new version may take the champion's place."""

from poissa.model import Model
from poissa.model.compatibility import breaking_changes
from poissa.registry.records import RunRecord


def reasons_to_hold_back(new: Model, champion: Model, record: RunRecord) -> tuple[str, ...]:
    """Why `new`, trained as `record` says, should stay a challenger; empty if it may be promoted.

    Each reason is a clause for the user to read.
    """
    reasons = list(breaking_changes(champion.questionnaire, new.questionnaire))
    # Fast leave-one-out flatters, so a model that it chose must do as well when refitted.
    if (
        record.chosen_by_loo
        and new.validation
        and champion.validation
        and new.validation.gain < champion.validation.gain
    ):
        reasons.append("its refitted gain over the baseline is smaller than the champion's")
    return tuple(reasons)
