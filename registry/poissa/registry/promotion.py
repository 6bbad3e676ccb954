"""The promotion rule: whether a new version may take the champion's place."""

import math

from poissa.model import Model
from poissa.model.compatibility import breaking_changes
from poissa.model.summary import Parent, Validation

_STANDARD_ERRORS = 2
# Every new table is another chance for noise to pass two standard errors.
_STANDARD_ERRORS_ON_NEW_TABLE = 3
# One population is easier to forecast than another, so a gain may fall this far by no fault of
# the model.
_TOLERATED_SHARE_OF_GAIN = 1 / 3
_TOLERATED_LOSS = 0.005  # in MLPD: what an update may cost where nothing has changed


def reasons_to_hold_back(
    new: Model, champion: Model | None, *, same_table: bool
) -> tuple[str, ...]:
    """Why `new` should stay a challenger, as clauses for the user; empty if it may be promoted.

    `same_table` says that the two are known to have been trained on one table. With no champion
    left to compare with, `new` must still show a gain.
    """
    reasons = list(breaking_changes(champion.questionnaire, new.questionnaire)) if champion else []
    if new.validation and new.parent and champion and new.parent.digest == champion.digest:
        return (*reasons, *_loss_to_parent(new.validation, new.parent))
    if new.validation and not _shows_gain(new.validation, same_table):
        reasons.append(
            "it shows no clear gain over a model without predictors "
            f"({new.validation.gain:+.3f} ± {new.validation.gain_se:.3f})"
        )
    if new.validation and champion and champion.validation:
        reasons += _shortfall(new.validation, champion.validation, same_table)
    return tuple(reasons)


def _loss_to_parent(new: Validation, parent: Parent) -> list[str]:
    """An update of the champion was compared with it on the same new rows, so that decides.

    Those rows are often too few to show again that the answers matter.
    """
    if new.cv_mlpd < parent.mlpd - max(_STANDARD_ERRORS * parent.gain_se, _TOLERATED_LOSS):
        return [
            "it is clearly worse than the champion on the new rows "
            f"(MLPD {new.cv_mlpd:.3f} against {parent.mlpd:.3f})"
        ]
    return []


def _shows_gain(new: Validation, same_table: bool) -> bool:
    return new.learned and (same_table or new.gain > _STANDARD_ERRORS_ON_NEW_TABLE * new.gain_se)


def _shortfall(new: Validation, champion: Validation, same_table: bool) -> list[str]:
    """The reason, if `new` is clearly worse. No row's score is stored, so none can be paired."""
    same_baseline_score = math.isclose(new.baseline_mlpd, champion.baseline_mlpd, rel_tol=1e-9)
    same_design = (new.method, new.rows) == (champion.method, champion.rows)
    if same_design and (same_table or same_baseline_score):
        # This bounds the paired standard error if the two models' gains correlate by a half or
        # more, as they do on the same rows.
        margin = _STANDARD_ERRORS * max(new.gain_se, champion.gain_se)
        if new.cv_mlpd < champion.cv_mlpd - margin:
            return [
                "it is clearly worse than the champion on the same table "
                f"(MLPD {new.cv_mlpd:.3f} against {champion.cv_mlpd:.3f})"
            ]
    # Scores on different tables mostly reflect their days, so only gains can be compared; and a
    # gain over an unnamed baseline is overstated by an unknown amount.
    elif new.baseline and champion.baseline and champion.learned:
        margin = max(
            _STANDARD_ERRORS * math.hypot(new.gain_se, champion.gain_se),
            _TOLERATED_SHARE_OF_GAIN * champion.gain,
        )
        if new.gain < champion.gain - margin:
            return [
                "it gains clearly less from the answers than the champion did on its table "
                f"({new.gain:+.3f} against {champion.gain:+.3f})"
            ]
    return []
