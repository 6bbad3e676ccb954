"""Protobuf records to the model's answers, and its forecasts to protobuf results."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from google.protobuf.internal.containers import RepeatedCompositeFieldContainer

from poissa.client.arrow import MAX_MESSAGE_BYTES
from poissa.model import Forecasts, Model, Request
from poissa.model.answers import Answers, RecordProblem
from poissa.model.arrays import Array
from poissa.model.questionnaire import Flag
from poissa.server.refusal import over_limit
from poissa.server.served import Served
from poissa.server.spells import derive_history
from poissa.v1 import absence_pb2 as pb

Results: TypeAlias = RepeatedCompositeFieldContainer[pb.Result]

MAX_RECORDS = 1000
MAX_ANSWERS = 2000
EFFECTS_NOTE = "Effects are associations, not causes, and do not sum to the forecast."

_SCALARS = ("number_value", "string_value", "bool_value")
_NOT_AN_ANSWER = RecordProblem(
    "NOT_AN_ANSWER", "", "an answer must be a number, text, boolean or null"
)
_TOO_MANY = RecordProblem("NOT_AN_ANSWER", "", f"a record holds at most {MAX_ANSWERS:,} answers")


def read_options(options: pb.Options) -> Request:
    # A slice is a list; iterating over the field itself is several times slower.
    quantiles, thresholds = tuple(options.quantiles[:]), tuple(options.thresholds_days[:])
    if not options.omit_defaults:
        quantiles, thresholds = quantiles or Request.quantiles, thresholds or Request.thresholds
    return Request(quantiles, thresholds, options.pmf, options.effects)


def reply_bytes(served: Served, records: Sequence[pb.Record], request: Request) -> int:
    """The most bytes that the reply can take. Refused if a client's default limit is less."""
    questionnaire = served.model.questionnaire
    each = 500 + served.name_bytes + 20 * (len(request.quantiles) + len(request.thresholds))
    each += request.pmf * 8 * (questionnaire.response.max_days + 1)
    each += request.effects * (served.name_bytes + 60 * len(questionnaire.questions))
    most, ids = MAX_RECORDS, 0
    if len(records) <= most:
        ids = sum(len(record.id.encode()) for record in records)
        most = (MAX_MESSAGE_BYTES - ids) // each
    if len(records) > most:
        message = f"send at most {most:,} such records in one request, or use PredictTable"
        raise over_limit("TOO_MANY_RECORDS", message)
    return ids + each * len(records)


def read_records(model: Model, records: Sequence[pb.Record]) -> Answers:
    problems: dict[int, RecordProblem] = {}

    def pairs(row: int, record: pb.Record) -> Iterator[tuple[str, object]]:
        fields = record.answers.fields
        if len(fields) > MAX_ANSWERS:
            problems[row] = _TOO_MANY
            return
        for name in fields:
            value = fields[name]
            # A value that is set and not zero or empty tells its kind, which spares asking.
            answer: object = value.number_value or value.string_value
            if not answer:
                kind = value.WhichOneof("kind")
                answer = getattr(value, kind) if kind in _SCALARS else None
                if kind in ("list_value", "struct_value"):
                    problems[row] = _NOT_AN_ANSWER
            yield name, answer

    histories = [(row, r.history) for row, r in enumerate(records) if r.HasField("history")]
    derived = derive_history(model.questionnaire.register, histories) if histories else None
    answers = model.reader.read_records([pairs(*each) for each in enumerate(records)], derived)
    return replace(answers, problems={**answers.problems, **problems}) if problems else answers


def read_observed_days(records: Sequence[pb.Record]) -> Array | None:
    if not any(record.HasField("observed_days") for record in records):
        return None
    return np.array([r.observed_days if r.HasField("observed_days") else np.nan for r in records])


class ResultWriter:
    """Holds a batch's forecasts as Python lists, which protobuf takes far faster than arrays."""

    def __init__(self, served: Served, forecasts: Forecasts) -> None:
        answers = forecasts.answers
        self._names, self._request = forecasts.questionnaire.names, forecasts.request
        self._in_days = forecasts.has_days
        self._problems = answers.problems
        self._mean, self._sd = forecasts.mean_days.tolist(), forecasts.sd_days.tolist()
        self._p_any, self._tails = forecasts.p_any.tolist(), forecasts.p_at_least.tolist()
        self._quantiles = forecasts.quantiles.tolist()
        self._pmf, effects = forecasts.pmf, forecasts.effects
        self._effects = None if effects is None else served.effect_writer.write(effects)
        self._missing, self._flags = np.isnan(answers.codes), answers.flags
        self._has_notes = set(np.logical_or(self._missing, self._flags).nonzero()[0].tolist())

    def write(self, row: int, result: pb.Result) -> None:
        if problem := self._problems.get(row):
            error = result.error
            error.reason, error.question = problem.reason, problem.question
            error.message = str(problem)[:400]
            return
        forecast = result.forecast
        forecast.any_absence_probability = self._p_any[row]
        if self._in_days:
            forecast.mean_days, forecast.sd_days = self._mean[row], self._sd[row]
            for level, days in zip(self._request.quantiles, self._quantiles[row], strict=True):
                forecast.quantiles.add(level=level, days=int(days))
            for days, chance in zip(self._request.thresholds, self._tails[row], strict=True):
                forecast.exceedances.add(threshold_days=days, probability=chance)
        if self._pmf is not None:
            forecast.pmf.extend(self._pmf[row].tolist())
        if self._effects is not None:
            forecast.MergeFromString(self._effects[row])
        if row in self._has_notes:
            forecast.missing.extend(self._named(self._missing[row]))
            forecast.clamped.extend(self._named(self._flags[row] == Flag.CLAMPED))
            forecast.pooled.extend(self._named(self._flags[row] == Flag.POOLED))

    def _named(self, marked: Array) -> list[str]:
        return [self._names[question] for question in np.flatnonzero(marked)]
