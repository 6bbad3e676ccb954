"""Codes, tick boxes, metadata and impossible answers, in simulated survey exports."""

import numpy as np
import pandas as pd
import pytest

from poissa.errors import InputError
from poissa.model.answers import AnswerReader
from poissa.training.glm.matrix import model_matrix
from poissa.training.study import make_study
from tests.training.data.test_dataset import ROWS, dataset, question, table

RNG = np.random.default_rng(0)


def test_part_days_are_rounded_and_that_is_said():
    data = dataset(table(days=[0, 0.4, 0.5, 2.5, 7], x=range(7)))
    assert data.y[:5].tolist() == [0, 0, 1, 3, 7]
    assert "rounded part days in 72 rows" in data.notes[0]


@pytest.mark.parametrize("code", ["-99", "don't know"])
def test_a_code_for_no_answer_leaves_a_scale_ordinal(code):
    found = question(["often", "never", code, "sometimes"])
    assert (found.levels, found.missing_codes) == (("never", "sometimes", "often"), (code,))


def test_a_common_answer_beyond_a_scale_makes_a_category():
    assert question(["often", "never", "at night", "sometimes"]).kind == "categorical"


def test_glm_reads_codes_as_training_does():
    frame, study = table(age=[*range(20, 59), 999]), make_study({"response": "days"})
    matrix = model_matrix(frame, study)
    assert (len(matrix.y), matrix.x.max()) == (117, 58)
    with pytest.raises(InputError, match="999 looks like a code"):
        model_matrix(table(days=[*range(7)] * 17 + [999]), study)


def test_a_response_code_can_be_declared_days():
    frame = table(days=[0, 2, 5, 30, 88], x=range(7))
    assert dataset(frame, columns={"days": {"missing": []}}).y.max() == 88


def test_impossible_numbers_count_as_no_answer():
    frame = table(hours=range(61), age=range(18, 65), bmi=RNG.normal(27, 4, ROWS), z=range(-5, 6))
    schema = dataset(frame).questionnaire
    assert [q.bounds[0] >= 0 for q in schema.questions] == [True, True, True, False]
    new = pd.DataFrame({"hours": [-1, 0], "age": [-5, 17], "bmi": [0, 15], "z": [-6, 0]})
    np.testing.assert_array_equal(
        AnswerReader(schema).read_table(new).codes, [[np.nan, np.nan, np.nan, -6], [0, 17, 15, 0]]
    )


def test_one_impossible_number_in_training_is_pointed_out():
    data = dataset(table(bmi=[0, *RNG.normal(27, 4, ROWS - 1)]))
    assert np.isnan(data.answers.codes[0, 0]) and "row 1" in data.notes[0]
    assert question([0, *RNG.normal(27, 4, ROWS - 1)], range=[0, 60]).sign == "any"


@pytest.mark.parametrize(
    ("tick", "declared"),
    [(1, {}), (1, {"type": "binary"}), (1, {"levels": ["0", "1"]}), ("X", {}), ("Back pain", {})],
)
def test_an_unticked_box_means_no(tick, declared):
    name = "Symptoms: Back pain"
    data = dataset(table(**{name: [tick, None, None]}), columns={name: declared})
    assert data.answers.codes[:3, 0].tolist() == [1, 0, 0]
    assert AnswerReader(data.questionnaire).read_records([[]]).codes.tolist() == [[0]]


def test_a_blank_beside_yes_and_no_is_no_answer():
    assert np.isnan(dataset(table(x=[1, 0, None])).answers.codes[2, 0])


def test_metadata_and_survey_weights_are_no_predictors():
    noise = {
        name: RNG.uniform(0.5, 1.5, ROWS)
        for name in ("LocationLatitude", "Duration (in seconds)", "lastpage", "weight", "pweight")
    }
    frame = table(**noise, pain_duration=range(9), body_weight=range(60, 80))
    assert dataset(frame).questionnaire.names == ("pain_duration", "body_weight")


@pytest.mark.parametrize(("name", "last"), [("Department", "Wing"), ("x", "Services")])
def test_departments_are_not_peoples_names(name, last):
    frame = table(**{name: [f"{letter}orth {last}" for letter in "BCDFGHJKLMNP"]})
    assert dataset(frame).questionnaire.names == (name,)


@pytest.mark.parametrize("name", ["record_id", "Email", "study_id"])
def test_six_people_are_six_however_many_rows(name):
    frame = table(**{name: range(6)}, id=range(ROWS), event=np.arange(ROWS) // 6)
    with pytest.raises(InputError, match=f"at least 10 people.*{name}"):
        dataset(frame)


def test_a_repeated_heading_matters_only_if_it_is_used():
    frame = table(x=range(9), **{"a (column 3)": range(5), "a (column 4)": range(4)})
    assert dataset(frame, predictors=["x"]).questionnaire.names == ("x",)
    assert dataset(frame, exclude=["a"]).questionnaire.names == ("x",)
    for study, message in (({}, "same heading"), ({"predictors": ["a"]}, "has it 2 times")):
        with pytest.raises(InputError, match=message):
            dataset(frame, **study)
