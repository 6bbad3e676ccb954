"""Predictors that all but give away the response, as one recorded after the absence would."""

from collections.abc import Sequence

import numpy as np

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.model.history.features import HISTORY_COLUMNS
from poissa.model.privacy import enough_on_both_sides
from poissa.model.questionnaire import Question
from poissa.text import fold
from poissa.training.data.dataset import Dataset
from poissa.training.evaluation.events import auc
from poissa.training.study import Study

_SAMPLE_ROWS, _FOLDS, _MAX_BANDS, _BAND_ROWS = 6000, 5, 20, 10
# The AUC at which one predictor is suspect, by days. Honest ones tell rare, long absences best.
_SUSPECT = {1: 0.9, 4: 0.93, 10: 0.95, 30: 0.97}
_HONEST = 0.9  # last year's days alone can come near it; a suspect AUC must be clear of it


def refuse_leaks(dataset: Dataset, study: Study) -> None:
    """InputError for likely leaks, unless the study vouches for them in `predictors`."""
    if leaks := likely_leaks(dataset, trusted=study.predictors or ()):
        raise InputError(
            f"{' '.join(leaks)} List such a column under `exclude` in the study; or, if it was "
            "known in time, name it with the others in `predictors` (--predictors)"
        )


def likely_leaks(dataset: Dataset, trusted: Sequence[str] = ()) -> list[str]:
    """A message for each predictor, but the `trusted`, that tells who was absent suspiciously well.

    A continuous response is not checked: one predictor may well nearly determine it.
    """
    if not dataset.kind.served:
        return []
    data = dataset.sample(_SAMPLE_ROWS, np.random.default_rng(0))
    limits = _SUSPECT
    if (median := int(np.median(data.y))) > max(_SUSPECT):
        limits = _SUSPECT | {median: _SUSPECT[10]}
    events = {days: data.y >= days for days in limits}
    events = {
        days: event for days, event in events.items() if enough_on_both_sides(event, data.people)
    }
    folds = np.random.default_rng(0).permutation(data.people.max() + 1)[data.people] % _FOLDS
    # `prepare` takes these from before the baseline, however well they tell.
    derived = HISTORY_COLUMNS if data.questionnaire.register else ()
    messages = []
    for question, codes in zip(data.questionnaire.questions, data.answers.codes.T, strict=True):
        if fold(question.name) in (*map(fold, trusted), *derived):
            continue
        classes = _classes(question, codes)
        for days, happened in events.items():
            area, se = auc(_held_out_rates(classes, happened, folds), happened, data.people)
            if area >= limits[days] and area - 2 * se > _HONEST:
                area_if_missing = auc(np.isnan(codes), happened, data.people)[0]
                by_missingness = max(area_if_missing, 1 - area_if_missing) >= limits[days]
                messages.append(_message(question.name, days, area, by_missingness))
                break
    return messages


def _classes(question: Question, codes: Array) -> Array:
    """A class for each level or band of numbers, and class 0 for no answer."""
    answered, classes = ~np.isnan(codes), np.zeros(len(codes), dtype=np.intp)
    known = codes[answered]
    if question.levels:
        classes[answered] = 1 + known
    elif len(known):
        count = int(np.clip(len(known) // _BAND_ROWS, 2, _MAX_BANDS))
        edges = np.unique(np.quantile(known, np.arange(1, count) / count))
        # A value that many share, such as 0, is a class of its own.
        heaps = edges[(known == edges[:, None]).sum(axis=1) >= _BAND_ROWS]
        classes[answered] = 1 + np.searchsorted(edges, known, "right")
        classes[answered] += np.searchsorted(heaps, known)
    return classes


def _held_out_rates(classes: Array, happened: Array, folds: Array) -> Array:
    """The event's rate in each row's class in the other folds, so that many levels earn nothing."""
    cells, size = classes * _FOLDS + folds, (classes.max() + 1) * _FOLDS
    rows, events = (np.bincount(cells, w, size).reshape(-1, _FOLDS) for w in (None, happened))
    rows, events = (table.sum(axis=1, keepdims=True) - table for table in (rows, events))
    return np.asarray(((events + happened.mean()) / (rows + 1))[classes, folds])


def _message(name: str, days: int, area: float, by_missingness: bool) -> str:
    source = "whether it was answered" if by_missingness else "it"
    event = "any absence" if days == 1 else f"{days} or more days"
    return (
        f"{name} is a likely leak: {source} alone tells who had {event} with an AUC of "
        f"{area:.2f}, where whole published models reach 0.65 to 0.8. It may have been "
        "recorded after the period began."
    )
