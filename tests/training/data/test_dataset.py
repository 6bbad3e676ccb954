"""Types, levels, declarations and bad input, as they come in real tables."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from poissa.errors import InputError
from poissa.tables import read_table
from poissa.training import fit
from poissa.training.data.dataset import make_dataset
from poissa.training.study import make_study

ROWS = 120


def table(**columns):
    filled = {name: (list(values) * ROWS)[:ROWS] for name, values in columns.items()}
    return pd.DataFrame({"days": np.arange(ROWS) % 7} | filled)


def dataset(frame, **study):
    return make_dataset(frame, make_study({"response": "days"} | study))


def question(values, **declared):
    (only,) = dataset(table(x=values), columns={"x": declared}).questionnaire.questions
    return only


@pytest.mark.parametrize(
    ("values", "kind", "levels"),
    [
        ([1.5, 2, 7], "numeric", ()),
        (["1", " 2", "3.0", "NA"], "numeric", ()),
        ([0, 1, None], "binary", ("0", "1")),
        ([1, 2], "binary", ("1", "2")),
        ([True, False], "binary", ("false", "true")),
        (["Kyllä", "Kyllä", " KYLLÄ ", "kylla\u0308", "Ei"], "binary", ("Ei", "Kyllä")),
        (["often", "never", "sometimes"], "ordinal", ("never", "sometimes", "often")),
        (["very_good", "poor", "good"], "ordinal", ("poor", "good", "very_good")),
        (["yö", "ilta", "päivä"], "categorical", ("ilta", "päivä", "yö")),
        ([0, 1, 2] * 3 + ["3+"], "categorical", ("0", "1", "2", "3+")),
        (["female"] * 118 + ["male"], "binary", ("female", "male")),
        (["none"] * 119 + ["Virtanen"], "categorical", ("none", "other")),
        (["a"] * 60 + ["b"] * 51 + ["rare"] * 9, "categorical", ("a", "b", "other")),
    ],
)
def test_inferred_types(values, kind, levels):
    inferred = question(values)
    assert (inferred.kind, inferred.levels) == (kind, levels)


def test_levels_count_people_not_rows():
    frame = table(x=["rare"] * 30 + ["a", "b"] * 45, who=[0] * 30 + list(range(1, 91)))
    assert dataset(frame, id="who").questionnaire.questions[0].levels == ("a", "b", "other")


@pytest.mark.parametrize("values", [[*range(20, 60), "abc"], [*range(20, 32)] + ["unsure"] * 6])
def test_text_among_numbers_is_named_until_it_is_declared(values):
    with pytest.raises(InputError, match=r"row \d+, x: not a number") as error:
        question(values)
    assert values[-1] not in str(error.value)
    assert question(values, missing=[values[-1]]).kind == "numeric"


@pytest.mark.parametrize(
    ("values", "codes"),
    [
        ([1, 2, 3, 4, 5, 9], ("9",)),
        ([*range(20, 65), 999], ("999",)),
        ([*range(31), -1, 99], ("-1", "99")),
        ([0, 1, 99], ("99",)),
        (range(10), ()),
        (range(60, 100), ()),
        ([-1, 0, 1], ()),
        ([0, 4, 8], ()),
        ([*range(60), *range(59), 99], ()),
    ],
)
def test_only_clear_sentinel_codes_are_read_as_missing(values, codes):
    data = dataset(frame := table(x=values))
    assert data.questionnaire.questions[0].missing_codes == codes
    assert (np.isnan(data.answers.codes[:, 0]) == frame["x"].isin(map(int, codes))).all()
    assert len(data.notes) == bool(codes)
    assert question(values, missing=[]).missing_codes == ()


def test_declared_levels_outrank_the_study_wide_missing_codes():
    data = dataset(table(x=[8, "9", 9, 99]), missing=[9, 99], columns={"x": {"levels": [9, 8]}})
    np.testing.assert_array_equal(data.answers.codes[:4, 0], [1, 0, 0, np.nan])


def test_the_response_can_have_missing_codes():
    data = dataset(table(days=[0, 3, 999], x=range(5)), columns={"days": {"missing": [999]}})
    assert (len(data), data.y.max()) == (80, 3)


def test_a_summed_scale_replaces_its_items():
    frame = table(a=[0, 1, 2, 3], b=[3, 9, 0], c=[1, 2, 3, 3, 0])
    scale = {"items": ["A", "b", "c"], "range": [0, 3], "missing": [9, 99], "min_items": 2}
    data = dataset(frame, columns={"deps": scale})
    (deps,) = data.questionnaire.questions
    assert (deps.allowed, deps.missing_codes) == ((0, 9), ("99",))
    items = frame[["a", "b", "c"]].replace(9, np.nan)
    np.testing.assert_allclose(data.answers.codes[:, 0], 3 * items.mean(axis=1))


def test_spss_keeps_the_order_of_an_ordinal_variable(tmp_path):
    labels = {1: "Huono", 2: "Välttävä", 3: "Hyvä", 4: "Erinomainen", 9: "EOS"}
    pyreadstat.write_sav(
        table(health=[3, 1, 2, 9], nominal=[1, 2, 3], unsure=[1, 2, 9]),
        str(tmp_path / "t.sav"),
        variable_value_labels=dict.fromkeys(("health", "nominal", "unsure"), labels),
        variable_measure={"health": "ordinal", "nominal": "nominal", "unsure": "ordinal"},
        missing_ranges={"health": [9]},
    )
    health, *others = dataset(read_table(tmp_path / "t.sav")).questionnaire.questions
    assert (health.kind, health.levels) == ("ordinal", tuple(labels.values())[:4])
    assert [other.kind for other in others] == ["categorical", "ordinal"]
    assert others[1].levels == health.levels


def test_no_extreme_answer_moves_what_is_stored_about_a_question():
    values = list(np.random.default_rng(0).normal(50, 10, ROWS - 2))
    first, second = question([*values, -5.25, 311.7]), question([*values, 3.5, 4e9])
    assert first == second
    assert not {first.reference, *first.bounds} & set(values)


def test_a_small_table_keeps_its_ordinary_extremes():
    ages = [*range(30, 45), *range(30, 45), 19, 63]
    np.testing.assert_array_equal(dataset(table(age=ages)[:32]).answers.codes[:, 0], ages)


def test_rescaling_by_potential_working_days():
    frame = table(days=[10, 5, 1, 0, None], potential=[110, 220, 88, 0, None], x=range(7))
    data = dataset(frame, exposure="potential", rescale_to_days=220)
    assert data.y[:4].tolist() == [20, 5, 3, 20]
    assert data.questionnaire.exposure is None
    assert data.questionnaire.unused == ("potential",)


def test_rows_keep_their_numbers_after_others_are_left_out():
    frame = table(days=[None, 1, 2], x=[*range(50), "?"])
    with pytest.raises(InputError, match="row 51, x"):
        dataset(frame)


@pytest.mark.parametrize(
    ("frame", "study", "message"),
    [
        (table(days=[0, 2, -1]), {}, "row 3, days: days cannot be negative"),
        (table(days=[0, 2, 5, 30, 88]), {}, "row 5, days: 88 looks like a code"),
        (table(x=["never", "often", "always"] * 20 + ["ofen"]), {}, "row 61, x: not one of"),
        (table(days=[0, 400]), {}, "row 2, days: more than max_days"),
        (table(days=[0, "two"]), {}, "row 2, days: not a number"),
        (table(days=[0]), {}, "days: it is the same for everyone"),
        (table()[:0], {}, "no rows"),
        (table()[:9], {}, "at least 10 people"),
        (table(x=[1e200, 3e200, 4e200]), {}, "column x: its numbers are too large"),
        (table(x=[1, 2, 5, np.inf]), {}, "row 4, x: not a number"),
        (table(x=[f"{kg},5 kg" for kg in range(50, 99)]), {}, "row 1, x: numbers with a unit"),
        (table(x=range(5), X=range(4)), {}, "has it 2 times"),
        (table(), {"predictors": ["x"]}, "no column named x"),
        (table(t=[5, -1]), {"exposure": "t"}, "row 2, t: must be a number above 0"),
        (table(t=[5]), {"exposure": "t", "exposure_in_days": True}, "row 7, days: more days"),
        (table(x=range(9)), {"columns": {"x": {"range": [0, 5]}}}, "row 7, x: outside 0 to 5"),
        (table(x="abc"), {"columns": {"x": {"levels": ["a", "b"]}}}, "row 3, x: not one of"),
        (table(x="abc"), {"columns": {"x": {"type": "ordinal"}}}, "list the levels"),
        (table(), {"columns": {"days": {"range": [0, 5]}}}, "not a predictor"),
        (table(a=[1]), {"columns": {"s": {"items": ["a", "a"]}}}, "no other use"),
        (table(**{f"q{at}": [1] for at in range(501)}), {}, "more than 500 predictors"),
    ],
)
def test_bad_input_is_refused_before_any_fit(frame, study, message):
    with pytest.raises(InputError, match=message):
        dataset(frame, **study)


def test_too_many_levels_in_all_are_refused():
    rows = np.arange(2000)
    frame = pd.DataFrame({"days": rows % 7} | dict.fromkeys("abcdef", rows % 190))
    with pytest.raises(InputError, match="more than 1000"):
        dataset(frame, columns={name: {"type": "categorical"} for name in "abcdef"})


def test_a_predictor_after_a_thousand_excluded_columns_is_kept():
    junk = {f"q{at}": [1] for at in range(1100)}
    assert dataset(table(**junk, x=range(5)), exclude=list(junk)).questionnaire.names == ("x",)


def test_constant_huge_and_too_many_columns_still_give_the_right_forecast():
    def forecast(frame):
        return fit(frame, response="days", model="negbin/linear").predict(frame)["mean_days"]

    frame = table(x=[0, 2, 1, 5, 3, 4, 6])
    plain = forecast(frame)
    assert plain[6] > 2 * plain[0]
    awkward = frame.assign(x=frame["x"] * 1e15, same=1, empty=np.nan)
    np.testing.assert_allclose(forecast(awkward), plain, rtol=1e-6)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 60))).add_prefix("q")
    assert forecast(noise.assign(days=frame["days"])).between(0.5, 8).all()
