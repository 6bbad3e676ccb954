from dataclasses import replace

import pytest

from poissa.model.compatibility import breaking_changes
from poissa.model.questionnaire import Exposure, Question, Questionnaire, Response

AGE = Question("age", "numeric", allowed=(15, 75), missing_codes=("99",))
SMOKING = Question("smoking", "ordinal", ("never", "sometimes", "daily"))
UNIT = Question("unit", "categorical", ("mill", "office", "other"), pools_other=True)
ITEMS = tuple(Question(f"mood{number}", "numeric") for number in (1, 2, 3))
MOOD = Question("mood", "numeric", items=ITEMS[:2])
OLD = Questionnaire((AGE, SMOKING, UNIT, MOOD), Response("days"), None, "id", ("note",))


def changed(question, **fields):
    questions = tuple(replace(q, **fields) if q is question else q for q in OLD.questions)
    return replace(OLD, questions=questions)


@pytest.mark.parametrize(
    "new",
    [
        OLD,
        replace(OLD, questions=OLD.questions[::-1], unused=("note", "team")),
        changed(AGE, name="AGE", allowed=None, bounds=(20, 60), reference=44),
        changed(SMOKING, levels=("Daily", "never", "quit", "sometimes")),
        changed(UNIT, levels=("mill", "other")),
        replace(OLD, questions=(*OLD.questions, Question("sum", "numeric", items=ITEMS[:2]))),
    ],
)
def test_harmless_changes_pass(new):
    assert breaking_changes(OLD, new) == []


@pytest.mark.parametrize(
    ("new", "cause"),
    [
        (replace(OLD, questions=OLD.questions[1:]), "age: no longer asked"),
        (replace(OLD, questions=(*OLD.questions, Question("bmi", "numeric"))), "bmi: newly req"),
        (changed(MOOD, items=ITEMS), "mood3: newly required"),
        (changed(MOOD, items=ITEMS[:1]), "mood2: no longer asked"),
        (changed(SMOKING, levels=("never", "daily")), "smoking: loses the levels sometimes"),
        (changed(SMOKING, kind="numeric", levels=()), "levels never, sometimes, daily"),
        (changed(UNIT, levels=("mill", "office"), pools_other=False), "unit: unlisted levels"),
        (changed(AGE, allowed=(18, 75)), "age: its range narrows to 18 to 75"),
        (changed(AGE, kind="ordinal", levels=("20", "30")), "age: takes levels"),
        (changed(AGE, missing_codes=()), "age: no longer reads 99 as missing"),
        (replace(OLD, exposure=Exposure("months", 12)), "exposure changes from none to months"),
        (replace(OLD, response=Response("spells")), "response changes from days"),
        (replace(OLD, response=Response("days", 220)), "to days (0 to 220 days)"),
        (replace(OLD, response=Response("days", any_only=True)), "to days (any or none)"),
        (replace(OLD, id_column=None), "id: no longer the id"),
        (replace(OLD, unused=()), "note: records may no longer carry it"),
    ],
)
def test_each_break_is_named_once(new, cause):
    (found,) = breaking_changes(OLD, new)
    assert cause in found
