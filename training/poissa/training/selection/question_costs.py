"""What each predictor adds to the length of a questionnaire."""

import numpy as np

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.model.history.features import HISTORY_COLUMNS
from poissa.text import fold
from poissa.training.data.dataset import Dataset


def question_costs(data: Dataset) -> Array:
    """A summed scale costs its items. History and a random effect's unit need no asking."""
    questions = data.questionnaire.questions
    costs = np.array([len(question.items) or 1 for question in questions], dtype=np.intp)
    costs[[fold(question.name) in HISTORY_COLUMNS for question in questions]] = 0
    costs[data.dependence.group_questions] = 0
    return costs


def required_questions(data: Dataset) -> list[int]:
    """Those that every subset has: the free ones, and any with a random slope."""
    free = np.flatnonzero(question_costs(data) == 0).tolist()
    return sorted({*free, *data.dependence.slope_questions})


def check_budget(data: Dataset, max_questions: int) -> None:
    """InputError if no model with a predictor can ask so few questions."""
    costs = question_costs(data)
    if (needed := costs[required_questions(data)].sum()) > max_questions:
        raise InputError(f"max_questions: the random slopes alone need {needed} questions")
    if len(costs) and costs.min() > max_questions:
        raise InputError(f"max_questions: the shortest predictor needs {costs.min()}")
