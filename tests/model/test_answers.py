"""The rules for raw answers, which tables and records share."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from poissa.errors import InputError
from poissa.model.answers import AnswerReader
from poissa.model.questionnaire import Exposure, Flag, Question, Questionnaire, Response

ITEMS = tuple(Question(name, "ordinal", ("ei", "vähän", "paljon")) for name in ("d1", "d2", "d3"))
QUESTIONS = (
    Question("Ikä", "numeric", bounds=(0, 100), missing_codes=("999", "en tiedä")),
    Question("pain", "numeric", allowed=(0, 10)),
    Question("smokes", "binary", ("no", "yes")),
    Question("job", "categorical", ("1", "Työnjohto", "other"), pools_other=True),
    Question("deps", "numeric", allowed=(0, 6), items=ITEMS, min_items=2),
)
SCHEMA = Questionnaire(QUESTIONS, Response("days"), unused=("comment",))
READER = AnswerReader(SCHEMA)
NAMES = [question.name for question in SCHEMA.inputs]
NAN = np.nan


@pytest.mark.parametrize(
    ("record", "at", "code", "flag"),
    [
        ({" IKA\u0308 ": " 41 "}, 0, 41, Flag.OK),
        ({"ikä": 0}, 0, 0, Flag.OK),
        ({"ikä": 999.0}, 0, NAN, Flag.OK),
        ({"ikä": "En  tiedä"}, 0, NAN, Flag.OK),
        ({"ikä": "N/A"}, 0, NAN, Flag.OK),
        ({"ikä": 180}, 0, 100, Flag.CLAMPED),
        ({"smokes": True, "comment": "x"}, 2, 1, Flag.OK),
        ({"job": "01"}, 3, 0, Flag.OK),
        ({"job": "TYÖNJOHTO"}, 3, 1, Flag.OK),
        ({"job": "pilot"}, 3, 2, Flag.POOLED),
        ({"d1": "paljon", "d2": "Vähän", "d3": "ei"}, 4, 3, Flag.OK),
        ({"d1": "paljon", "d2": "vähän"}, 4, 4.5, Flag.OK),
        ({"d1": "paljon"}, 4, NAN, Flag.OK),
        ({"deps": 1, "d1": "paljon", "d2": "paljon"}, 4, 1, Flag.OK),
    ],
)
def test_accepted_answers(record, at, code, flag):
    answers = READER.read_records([record.items()])
    assert not answers.problems
    np.testing.assert_equal((answers.codes[0, at], answers.flags[0, at]), (code, flag))


@pytest.mark.parametrize(
    ("pairs", "reason", "question"),
    [
        ([("pain", 77)], "OUT_OF_RANGE", "pain"),
        ([("pain", "77 or so")], "NOT_A_NUMBER", "pain"),
        ([("pain", np.inf)], "NOT_A_NUMBER", "pain"),
        ([("smokes", "77")], "UNKNOWN_LEVEL", "smokes"),
        ([("d2", "77"), ("deps", 77)], "UNKNOWN_LEVEL", "d2"),
        ([("77", 1)], "UNKNOWN_QUESTION", ""),
        ([("pain", 1), ("PAIN", 2)], "REPEATED_QUESTION", "pain"),
    ],
)
def test_a_bad_record_is_refused_alone_and_not_quoted(pairs, reason, question):
    answers = READER.read_records([[], pairs, []])
    assert answers.accepted.tolist() == [True, False, True]
    problem = answers.problems[1]
    assert (problem.reason, problem.question) == (reason, question)
    assert "77" not in str(problem)


CELLS = st.sampled_from(
    [
        None,
        pd.NA,
        NAN,
        "",
        "na",
        0,
        1,
        2.5,
        "1",
        999,
        "999",
        500,
        np.inf,
        " Yes",
        "vähän",
        "ei",
        "?",
    ]
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[CELLS] * len(NAMES)), min_size=1, max_size=4))
def test_tables_and_records_agree(rows):
    table = READER.read_table(pd.DataFrame(rows, columns=NAMES))
    records = READER.read_records([zip(NAMES, row, strict=True) for row in rows])
    np.testing.assert_array_equal(table.codes, records.codes)
    np.testing.assert_array_equal(table.flags, records.flags)
    assert table.problems == records.problems


def test_a_table_needs_each_question_and_a_scale_in_either_form():
    frame = pd.DataFrame([[None] * len(NAMES)], columns=NAMES)
    for spare in (["deps"], ["d1", "d2", "d3"]):
        assert READER.read_table(frame.drop(columns=spare)).accepted.all()
    with pytest.raises(InputError, match="needs: pain, deps, d2"):
        READER.read_table(frame.drop(columns=["pain", "deps", "d2"]))
    with pytest.raises(InputError, match="pain: the table has it twice"):
        READER.read_table(frame.assign(PAIN=1))


def test_exposure_must_be_above_zero():
    reader = AnswerReader(Questionnaire((), Response("days"), Exposure("time", 220)))
    answers = reader.read_table(pd.DataFrame({"time": [110, 0, -1, None]}))
    assert answers.accepted.tolist() == [True, False, False, False]


@pytest.mark.parametrize("blank", ["#N/A", "#PUUTTUU!", "<NA>", " n/a "])
def test_what_is_blank_in_a_file_is_blank_in_a_frame(blank):
    code, flag = Question("age", "numeric").recode(blank)
    assert (np.isnan(code), flag) == (True, Flag.OK)


def test_a_short_table_is_read_as_the_same_rows_of_a_long_one(model, cohort):
    odd = [7, 2.5, True, None, pd.NA, np.inf, " 3 ", "n/a", "FEMALE", -1, np.nan, "x"]
    for column in (pd.Series(odd, dtype=object), pd.Series([*[1.0] * 9, np.inf, -9, np.nan])):
        frame = cohort[:12].assign(age=column, sex=column, bmi=cohort.bmi[:12].astype("Float32"))
        short = pd.concat([model.predict(frame[row : row + 1]) for row in range(12)])
        pd.testing.assert_frame_equal(short, model.predict(frame), atol=1e-9)
