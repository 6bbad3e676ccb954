from dataclasses import replace

import pytest

from poissa.model.summary import Parent, Validation
from poissa.registry.promotion import reasons_to_hold_back


def scored(gain, se=0.01, baseline_mlpd=-2.0, baseline="ordinal/none"):
    return Validation("folds", 400, 400, baseline_mlpd + gain, baseline_mlpd, se, baseline)


# As release 0.1.0 stored it: the answers add 0.1, and the distribution's shape 0.15.
OVERSTATED = scored(0.25, 0.02, -2.15, "")


@pytest.mark.parametrize(
    ("new", "champion", "same_table", "expected"),
    [
        (scored(0.09), scored(0.1), True, []),
        (scored(0.07), scored(0.1), True, ["same table"]),
        (scored(0.07), scored(0.1), False, ["same table"]),  # as the equal baselines show
        (scored(0.015), scored(0.0), True, ["no clear gain"]),
        (scored(0.025), scored(0.02), True, []),
        (scored(0.025, 0.01, -2.1), scored(0.02), False, ["no clear gain"]),
        (scored(0.0, 0.0), None, False, ["no clear gain"]),
        (None, scored(0.1), False, []),
        (scored(0.1, 0.01, -3.0), scored(0.1), False, []),
        (scored(0.08, 0.002, -1.5), scored(0.1, 0.002), False, []),
        (scored(0.05, 0.01, -1.5), scored(0.1), False, ["clearly less"]),
        (scored(0.05, 0.015, -1.5), scored(0.1, 0.025), False, []),
        (scored(0.1), OVERSTATED, True, []),
        (scored(0.1), OVERSTATED, False, []),
        (scored(0.04), OVERSTATED, True, ["same table"]),
        (scored(0.0), OVERSTATED, False, ["no clear gain"]),
    ],
)
def test_reasons(model, new, champion, same_table, expected):
    pair = (replace(model, validation=validation) for validation in (new, champion))
    reasons = reasons_to_hold_back(*pair, same_table=same_table)
    assert len(reasons) == len(expected)
    assert all(words in reason for words, reason in zip(expected, reasons, strict=True))


@pytest.mark.parametrize(
    ("parent_mlpd", "of_champion", "expected"),
    [(-2.1, True, ""), (-1.98, True, ""), (-1.9, True, "new rows"), (-2.1, False, "no clear gain")],
)
def test_an_update_is_judged_against_its_own_parent(model, parent_mlpd, of_champion, expected):
    parent = Parent(model.digest if of_champion else "another", "", parent_mlpd, 0.01, ())
    new = replace(model, validation=scored(0.01, 0.03), parent=parent)
    reasons = "".join(reasons_to_hold_back(new, model, same_table=False))
    assert expected in reasons and bool(reasons) == bool(expected)
