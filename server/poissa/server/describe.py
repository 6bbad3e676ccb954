"""The served model as GetModel reports it."""

from typing import Any, TypeVar

from poissa.model.history.features import HISTORY_COLUMNS
from poissa.model.questionnaire import Question, Questionnaire
from poissa.server.records import EFFECTS_NOTE
from poissa.server.served import Served
from poissa.v1 import absence_pb2 as pb

Wire = TypeVar("Wire", pb.Validation, pb.Comparison)


def describe(served: Served) -> pb.GetModelResponse:
    model, questionnaire = served.model, served.model.questionnaire
    return pb.GetModelResponse(
        model_name=served.name,
        model_version=served.version,
        method=model.name,
        questionnaire=pb.Questionnaire(
            questions=map(_question, questionnaire.questions),
            response=questionnaire.response.name,
            max_days=questionnaire.response.max_days,
            any_absence_only=questionnaire.response.any_only,
            exposure=questionnaire.exposure.name if questionnaire.exposure else None,
            id_column=questionnaire.id_column,
            unused=questionnaire.unused,
            register=_register(questionnaire),
            team_column=model.sharing.team_column,
        ),
        validation=_copied(model.validation, pb.Validation) if model.validation else None,
        comparisons=[_copied(comparison, pb.Comparison) for comparison in model.comparisons],
        effects_note=EFFECTS_NOTE,
    )


def _register(questionnaire: Questionnaire) -> pb.Register | None:
    if (rules := questionnaire.register) is None:
        return None
    return pb.Register(
        outcome=rules.definition,
        horizon=rules.horizon,
        period=rules.period,
        start=rules.start,
        sickness_types=rules.sickness_types,
        history_questions=[q.name for q in questionnaire.inputs if q.name in HISTORY_COLUMNS],
        full_year_days=rules.full_year,
    )


def _copied(summary: Any, kind: type[Wire]) -> Wire:
    """The fields that the message names; the model may store more than the wire carries."""
    return kind(**{name: getattr(summary, name) for name in kind.DESCRIPTOR.fields_by_name})


def _question(question: Question) -> pb.Question:
    message = pb.Question(
        name=question.name,
        kind=f"QUESTION_KIND_{question.kind.upper()}",
        levels=question.levels,
        allowed=_range(question.allowed),
        bounds=_range(question.bounds),
        pools_other=question.pools_other,
        missing_codes=question.missing_codes,
        group=question.group,
        items=map(_question, question.items),
        min_items=question.min_items,
    )
    if isinstance(reference := question.reference_answer, str):
        message.reference.string_value = reference
    else:
        message.reference.number_value = reference
    return message


def _range(ends: tuple[float, float] | None) -> pb.Range | None:
    return pb.Range(low=ends[0], high=ends[1]) if ends else None
