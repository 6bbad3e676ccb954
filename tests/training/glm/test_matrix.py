"""How a table and its study become the models' columns."""

import numpy as np
import pandas as pd
import pytest

from poissa.errors import InputError
from poissa.training.glm import fit_glms


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "days": rng.poisson(4, 240),
            "age": rng.integers(20, 60, 240).astype(float),
            "pain": rng.choice(["sometimes", "often", "Always"], 240),
        }
    )


def poisson(frame, **settings):
    return fit_glms(frame, families=["poisson"], response="days", **settings)


def ratios(table):
    return table.best.ratios().set_index("term")["ratio"].to_dict()


@pytest.mark.parametrize(
    ("declared", "reference"),
    [
        ({}, "Always"),
        ({"reference": "often"}, "often"),
        ({"type": "ordinal", "levels": ["never", "sometimes", "often", "Always"]}, "sometimes"),
    ],
)
def test_ratios_are_those_of_the_level_means(frame, declared, reference):
    table = poisson(frame, predictors=["pain"], columns={"pain": declared})
    means = frame.groupby("pain")["days"].mean()
    expected = (means.drop(reference) / means[reference]).rename(
        lambda level: f"pain: {level} vs {reference}"
    )
    assert ratios(table) == pytest.approx(expected.to_dict())


def test_units_do_not_matter(frame):
    plain, scaled = poisson(frame), poisson(frame.assign(age=frame["age"] * 1e6 + 1e12 + 0.5))
    assert scaled.best.loglik == pytest.approx(plain.best.loglik)
    assert np.log(ratios(scaled)["age"]) * 1e6 == pytest.approx(np.log(ratios(plain)["age"]))


def test_incomplete_rows_are_dropped_and_counted(frame):
    gaps = frame.copy()
    gaps.loc[0, "days"], gaps.loc[1:3, "age"], gaps.loc[4, "pain"] = np.nan, -9, None
    table = poisson(gaps, missing=[-9])
    assert (table.rows, table.dropped_rows) == (235, 5)
    assert table.best.loglik == pytest.approx(poisson(frame[5:]).best.loglik)


def test_a_rare_level_is_fitted_but_not_shown(frame):
    frame.loc[:2, "pain"] = "unbearable"
    table = poisson(frame, predictors=["pain"])
    means = frame.groupby("pain")["days"].mean()
    assert table.best.coefficients[-1].estimate == pytest.approx(
        np.log(means["unbearable"] / means["Always"]), abs=1e-4
    )
    assert "unbearable" not in f"{ratios(table)}{table.notes}"


def test_a_small_table_keeps_its_factor(frame):
    table = poisson(frame.groupby("pain").head(6))
    assert table.best.parameters == 4


def test_ids_and_free_text_are_left_out(frame):
    extra = frame.assign(employee_id=range(240), comment=[f"note {i}" for i in range(240)])
    table = poisson(extra)
    assert table.predictors == ("age", "pain")
    assert any(note.startswith("Left out comment") for note in table.notes)


def test_a_summed_scale_is_one_number(frame):
    frame = frame.assign(q1=np.arange(240) % 4, q2=np.arange(240) % 3)
    summed = poisson(frame, columns={"score": {"items": ["q1", "q2"], "range": [0, 3]}})
    by_hand = poisson(frame.assign(score=frame["q1"] + frame["q2"]), exclude=["q1", "q2"])
    assert ratios(summed) == pytest.approx(ratios(by_hand))


def test_groups_are_added_in_order_on_the_same_rows(frame):
    frame = frame.assign(noise=np.arange(240) % 7)
    frame.loc[:9, "noise"] = np.nan
    table = poisson(frame, columns={"pain": {"group": "S"}, "age": {"group": "I"}})
    assert [fit.groups for fit in table.increments] == [
        (),
        ("S",),
        ("S", "I"),
        ("S", "I", "others"),
    ]
    assert table.models == table.increments[-1:]
    alone = poisson(frame[10:], predictors=["pain"])
    assert table.increments[1].aic == pytest.approx(alone.best.aic)
    assert table.best.aic == min(fit.aic for fit in table.increments)


@pytest.mark.parametrize("family", ["hurdle-poisson", "zip"])
def test_exposure_moves_only_the_count_part(frame, family):
    frame = frame.assign(days=frame["days"] * (np.arange(240) % 3 > 0))[["days"]]
    plain, yearly = (
        fit_glms(table, families=[family], response="days", **more).best.coefficients
        for table, more in [(frame, {}), (frame.assign(t=220), {"exposure": "t"})]
    )
    shifts = [a.estimate - b.estimate for a, b in zip(plain, yearly, strict=True)]
    assert shifts == pytest.approx([0, np.log(220)], abs=1e-5)


def test_counts_may_exceed_a_year(frame):
    assert ratios(poisson(frame.assign(days=frame["days"] * 1000))) == pytest.approx(
        ratios(poisson(frame))
    )


@pytest.mark.parametrize(
    ("column", "value", "message"),
    [
        ("days", -1, "row 8, days: days cannot be negative"),
        ("days", 1e15, "row 8, days: counts above 1,000,000"),
        ("age", "secret", "row 8, age: not a number"),
    ],
)
def test_bad_cells_are_named(frame, column, value, message):
    frame = frame.astype({column: object})
    frame.loc[0, "days"], frame.loc[7, column] = None, value
    with pytest.raises(InputError, match=message) as caught:
        poisson(frame)
    assert "secret" not in str(caught.value)


def test_too_few_complete_rows_names_the_worst_column(frame):
    frame.loc[5:, "age"] = np.nan
    with pytest.raises(InputError, match="age is missing in 235 of 240"):
        poisson(frame)
