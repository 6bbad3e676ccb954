"""Employers and units that a model has not met."""

from dataclasses import replace

import numpy as np
import pandas as pd

from poissa.model import Model
from poissa.model.answers import Answers, find_column
from poissa.model.arrays import Array
from poissa.model.component import Component
from poissa.model.encoding import GROUP
from poissa.model.groups import NO_INPUT, GroupEffect
from poissa.model.privacy import enough
from poissa.model.questionnaire import OTHER, Flag, Question
from poissa.model.terms import Basis, Term
from poissa.training.analysis.sharing import names_team
from poissa.training.data.dependence import Dependence, Grouping
from poissa.training.data.levels import count_answers
from poissa.training.study.fitting import RandomSettings

_UNKNOWN = Flag.POOLED, Flag.UNKNOWN_LEVEL


def with_new_labels(model: Model, frame: pd.DataFrame, people: Array, notes: list[str]) -> Model:
    """The same forecasts, from a model that accepts the table's new employers and units.

    Only labels of ten people or more are stored. Other unknown answers stay refused: they are more
    likely to be known ones in another spelling.
    """
    for index, question in enumerate(model.questionnaire.questions):
        column = find_column(frame, question.name)
        if column is None or question.kind not in ("binary", "categorical"):
            continue
        counts = count_answers(column, people, question.missing_codes)
        unknown = np.array([question.recode(label)[1] in _UNKNOWN for label in counts.spellings])
        if not unknown.any():
            continue
        large = tuple(counts.spellings[i] for i in np.flatnonzero(unknown & enough(counts.people)))
        inputs = np.flatnonzero(
            (model.encoding.question == index) & (model.encoding.level == GROUP)
        )
        if len(inputs) and large:
            model = _with_groups(model, index, int(inputs[0]), large)
            notes.append(f"{question.name}: new labels with effects of their own: {len(large):,}.")
        elif not question.pools_other and (
            names_team(question.name) or question.name == model.sharing.team_column
        ):
            model = _pooling_unknown(model, index)
            notes.append(
                f"{question.name}: new labels are accepted, and count as no answer. To learn an "
                "effect for each, train with the column under [random]."
            )
    return model


def groupings_of(model: Model, answers: Answers) -> Dependence:
    """The rows' groups in each random effect that names its groups."""
    source, groupings = model.encoding.question, []
    effects = {term.group_input: term for _, term in model.components[0].group_effects}
    for group_input in np.flatnonzero(model.encoding.level == GROUP).tolist():
        question = int(source[group_input])
        slopes = (
            source[effects[group_input].slope_inputs].tolist() if group_input in effects else []
        )
        groups = np.nan_to_num(answers.codes[:, question] + 1).astype(np.intp)
        name = model.questionnaire.names[question]
        groupings.append(Grouping(name, RandomSettings(), groups, question, tuple(slopes)))
    return Dependence(tuple(groupings))


def with_own_weights(component: Component, x: Array) -> Component:
    """The same forecasts, with weights of its own for each group in x that had none.

    Such a group drew on a term's last q weights, which stand for any unlearned group.
    """
    bases, insertions = [], list[int]()
    for basis, span in zip(component.bases, component.spans, strict=True):
        terms = list(basis.terms)
        for index, (term, within) in enumerate(zip(basis.terms, basis.spans, strict=True)):
            if not isinstance(term, GroupEffect) or term.group_input == NO_INPUT:
                continue
            q, named = len(term.covariance), np.unique(x[:, term.group_input]).astype(np.intp)
            groups = named[term.loadings[named, :, -q:].any(axis=(1, 2))]
            loadings = np.insert(term.loadings, [term.width - q] * (q * len(groups)), 0, axis=2)
            for start, group in zip(
                range(term.width - q, loadings.shape[2], q), groups, strict=False
            ):
                loadings[group, :, start : start + q] = loadings[group, :, -q:]
                loadings[group, :, -q:] = 0
            terms[index] = replace(term, loadings=loadings)
            insertions += [span.start + within.stop - q] * (q * len(groups))
        bases.append(Basis(tuple(terms)))
    if not insertions:
        return component
    covariance = np.insert(np.insert(component.covariance, insertions, 0, 0), insertions, 0, 1)
    new = np.add(insertions, np.arange(len(insertions)))
    covariance[new, new] = 1
    mean = np.insert(component.mean, insertions, 0)
    return replace(component, bases=tuple(bases), mean=mean, covariance=covariance)


def _with_groups(model: Model, index: int, group_input: int, labels: tuple[str, ...]) -> Model:
    """Each new label starts as a copy of "other", which is the last level."""

    def widened(term: Term) -> Term:
        if not isinstance(term, GroupEffect) or term.group_input != group_input:
            return term
        return replace(
            term, loadings=np.pad(term.loadings, ((0, len(labels)), (0, 0), (0, 0)), "edge")
        )

    components = tuple(
        replace(each, bases=tuple(Basis(tuple(map(widened, basis.terms))) for basis in each.bases))
        for each in model.components
    )
    question = model.questionnaire.questions[index]
    question = replace(question, levels=(*question.levels[:-1], *labels, OTHER))
    return replace(_with_question(model, index, question), components=components)


def _pooling_unknown(model: Model, index: int) -> Model:
    question, encoding = model.questionnaire.questions[index], model.encoding
    if question.recode(OTHER)[1] != Flag.OK:
        unlearned = np.vstack([encoding.unlearned, [index, len(question.levels)]])
        model = replace(model, encoding=replace(encoding, unlearned=unlearned))
        question = replace(question, levels=(*question.levels, OTHER))
    return _with_question(model, index, replace(question, kind="categorical", pools_other=True))


def _with_question(model: Model, index: int, question: Question) -> Model:
    questions = list(model.questionnaire.questions)
    questions[index] = question
    return replace(model, questionnaire=replace(model.questionnaire, questions=tuple(questions)))
