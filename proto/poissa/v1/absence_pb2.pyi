from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class QuestionKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    QUESTION_KIND_UNSPECIFIED: _ClassVar[QuestionKind]
    QUESTION_KIND_NUMERIC: _ClassVar[QuestionKind]
    QUESTION_KIND_BINARY: _ClassVar[QuestionKind]
    QUESTION_KIND_ORDINAL: _ClassVar[QuestionKind]
    QUESTION_KIND_CATEGORICAL: _ClassVar[QuestionKind]
QUESTION_KIND_UNSPECIFIED: QuestionKind
QUESTION_KIND_NUMERIC: QuestionKind
QUESTION_KIND_BINARY: QuestionKind
QUESTION_KIND_ORDINAL: QuestionKind
QUESTION_KIND_CATEGORICAL: QuestionKind

class Record(_message.Message):
    __slots__ = ("id", "answers", "observed_days", "history")
    ID_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_DAYS_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    id: str
    answers: _struct_pb2.Struct
    observed_days: int
    history: History
    def __init__(self, id: _Optional[str] = ..., answers: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., observed_days: _Optional[int] = ..., history: _Optional[_Union[History, _Mapping]] = ...) -> None: ...

class History(_message.Message):
    __slots__ = ("as_of", "employment_start", "employment_end", "spells")
    AS_OF_FIELD_NUMBER: _ClassVar[int]
    EMPLOYMENT_START_FIELD_NUMBER: _ClassVar[int]
    EMPLOYMENT_END_FIELD_NUMBER: _ClassVar[int]
    SPELLS_FIELD_NUMBER: _ClassVar[int]
    as_of: str
    employment_start: str
    employment_end: str
    spells: _containers.RepeatedCompositeFieldContainer[Spell]
    def __init__(self, as_of: _Optional[str] = ..., employment_start: _Optional[str] = ..., employment_end: _Optional[str] = ..., spells: _Optional[_Iterable[_Union[Spell, _Mapping]]] = ...) -> None: ...

class Spell(_message.Message):
    __slots__ = ("start", "end", "type", "diagnosis", "share")
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    DIAGNOSIS_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    start: str
    end: str
    type: str
    diagnosis: str
    share: float
    def __init__(self, start: _Optional[str] = ..., end: _Optional[str] = ..., type: _Optional[str] = ..., diagnosis: _Optional[str] = ..., share: _Optional[float] = ...) -> None: ...

class Options(_message.Message):
    __slots__ = ("quantiles", "thresholds_days", "pmf", "effects", "omit_defaults")
    QUANTILES_FIELD_NUMBER: _ClassVar[int]
    THRESHOLDS_DAYS_FIELD_NUMBER: _ClassVar[int]
    PMF_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_FIELD_NUMBER: _ClassVar[int]
    OMIT_DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    quantiles: _containers.RepeatedScalarFieldContainer[float]
    thresholds_days: _containers.RepeatedScalarFieldContainer[int]
    pmf: bool
    effects: bool
    omit_defaults: bool
    def __init__(self, quantiles: _Optional[_Iterable[float]] = ..., thresholds_days: _Optional[_Iterable[int]] = ..., pmf: _Optional[bool] = ..., effects: _Optional[bool] = ..., omit_defaults: _Optional[bool] = ...) -> None: ...

class PredictRequest(_message.Message):
    __slots__ = ("records", "options", "model", "version")
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    records: _containers.RepeatedCompositeFieldContainer[Record]
    options: Options
    model: str
    version: int
    def __init__(self, records: _Optional[_Iterable[_Union[Record, _Mapping]]] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., model: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class PredictResponse(_message.Message):
    __slots__ = ("model_version", "results", "effects_note", "model_name")
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_NOTE_FIELD_NUMBER: _ClassVar[int]
    MODEL_NAME_FIELD_NUMBER: _ClassVar[int]
    model_version: int
    results: _containers.RepeatedCompositeFieldContainer[Result]
    effects_note: str
    model_name: str
    def __init__(self, model_version: _Optional[int] = ..., results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ..., effects_note: _Optional[str] = ..., model_name: _Optional[str] = ...) -> None: ...

class PredictStreamRequest(_message.Message):
    __slots__ = ("records", "options", "model", "version")
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    records: _containers.RepeatedCompositeFieldContainer[Record]
    options: Options
    model: str
    version: int
    def __init__(self, records: _Optional[_Iterable[_Union[Record, _Mapping]]] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., model: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class PredictStreamResponse(_message.Message):
    __slots__ = ("model_version", "results", "effects_note", "model_name")
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_NOTE_FIELD_NUMBER: _ClassVar[int]
    MODEL_NAME_FIELD_NUMBER: _ClassVar[int]
    model_version: int
    results: _containers.RepeatedCompositeFieldContainer[Result]
    effects_note: str
    model_name: str
    def __init__(self, model_version: _Optional[int] = ..., results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ..., effects_note: _Optional[str] = ..., model_name: _Optional[str] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("id", "forecast", "error")
    ID_FIELD_NUMBER: _ClassVar[int]
    FORECAST_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    id: str
    forecast: Forecast
    error: RecordError
    def __init__(self, id: _Optional[str] = ..., forecast: _Optional[_Union[Forecast, _Mapping]] = ..., error: _Optional[_Union[RecordError, _Mapping]] = ...) -> None: ...

class RecordError(_message.Message):
    __slots__ = ("reason", "question", "message")
    REASON_FIELD_NUMBER: _ClassVar[int]
    QUESTION_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    reason: str
    question: str
    message: str
    def __init__(self, reason: _Optional[str] = ..., question: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class Forecast(_message.Message):
    __slots__ = ("mean_days", "sd_days", "any_absence_probability", "quantiles", "exceedances", "pmf", "effects", "missing", "clamped", "pooled")
    MEAN_DAYS_FIELD_NUMBER: _ClassVar[int]
    SD_DAYS_FIELD_NUMBER: _ClassVar[int]
    ANY_ABSENCE_PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    QUANTILES_FIELD_NUMBER: _ClassVar[int]
    EXCEEDANCES_FIELD_NUMBER: _ClassVar[int]
    PMF_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    CLAMPED_FIELD_NUMBER: _ClassVar[int]
    POOLED_FIELD_NUMBER: _ClassVar[int]
    mean_days: float
    sd_days: float
    any_absence_probability: float
    quantiles: _containers.RepeatedCompositeFieldContainer[Quantile]
    exceedances: _containers.RepeatedCompositeFieldContainer[Exceedance]
    pmf: _containers.RepeatedScalarFieldContainer[float]
    effects: _containers.RepeatedCompositeFieldContainer[Effect]
    missing: _containers.RepeatedScalarFieldContainer[str]
    clamped: _containers.RepeatedScalarFieldContainer[str]
    pooled: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, mean_days: _Optional[float] = ..., sd_days: _Optional[float] = ..., any_absence_probability: _Optional[float] = ..., quantiles: _Optional[_Iterable[_Union[Quantile, _Mapping]]] = ..., exceedances: _Optional[_Iterable[_Union[Exceedance, _Mapping]]] = ..., pmf: _Optional[_Iterable[float]] = ..., effects: _Optional[_Iterable[_Union[Effect, _Mapping]]] = ..., missing: _Optional[_Iterable[str]] = ..., clamped: _Optional[_Iterable[str]] = ..., pooled: _Optional[_Iterable[str]] = ...) -> None: ...

class Quantile(_message.Message):
    __slots__ = ("level", "days")
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    DAYS_FIELD_NUMBER: _ClassVar[int]
    level: float
    days: int
    def __init__(self, level: _Optional[float] = ..., days: _Optional[int] = ...) -> None: ...

class Exceedance(_message.Message):
    __slots__ = ("threshold_days", "probability")
    THRESHOLD_DAYS_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    threshold_days: int
    probability: float
    def __init__(self, threshold_days: _Optional[int] = ..., probability: _Optional[float] = ...) -> None: ...

class Effect(_message.Message):
    __slots__ = ("question", "days", "days_low", "days_high", "any_absence_probability", "any_absence_probability_low", "any_absence_probability_high")
    QUESTION_FIELD_NUMBER: _ClassVar[int]
    DAYS_FIELD_NUMBER: _ClassVar[int]
    DAYS_LOW_FIELD_NUMBER: _ClassVar[int]
    DAYS_HIGH_FIELD_NUMBER: _ClassVar[int]
    ANY_ABSENCE_PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    ANY_ABSENCE_PROBABILITY_LOW_FIELD_NUMBER: _ClassVar[int]
    ANY_ABSENCE_PROBABILITY_HIGH_FIELD_NUMBER: _ClassVar[int]
    question: str
    days: float
    days_low: float
    days_high: float
    any_absence_probability: float
    any_absence_probability_low: float
    any_absence_probability_high: float
    def __init__(self, question: _Optional[str] = ..., days: _Optional[float] = ..., days_low: _Optional[float] = ..., days_high: _Optional[float] = ..., any_absence_probability: _Optional[float] = ..., any_absence_probability_low: _Optional[float] = ..., any_absence_probability_high: _Optional[float] = ...) -> None: ...

class PredictTableRequest(_message.Message):
    __slots__ = ("arrow_ipc", "options", "observed_days", "histories", "model", "version")
    ARROW_IPC_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_DAYS_FIELD_NUMBER: _ClassVar[int]
    HISTORIES_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    arrow_ipc: bytes
    options: Options
    observed_days: _containers.RepeatedScalarFieldContainer[float]
    histories: _containers.RepeatedCompositeFieldContainer[History]
    model: str
    version: int
    def __init__(self, arrow_ipc: _Optional[bytes] = ..., options: _Optional[_Union[Options, _Mapping]] = ..., observed_days: _Optional[_Iterable[float]] = ..., histories: _Optional[_Iterable[_Union[History, _Mapping]]] = ..., model: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class PredictTableResponse(_message.Message):
    __slots__ = ("model_version", "arrow_ipc", "effects_note", "model_name")
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    ARROW_IPC_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_NOTE_FIELD_NUMBER: _ClassVar[int]
    MODEL_NAME_FIELD_NUMBER: _ClassVar[int]
    model_version: int
    arrow_ipc: bytes
    effects_note: str
    model_name: str
    def __init__(self, model_version: _Optional[int] = ..., arrow_ipc: _Optional[bytes] = ..., effects_note: _Optional[str] = ..., model_name: _Optional[str] = ...) -> None: ...

class ForecastGroupRequest(_message.Message):
    __slots__ = ("records", "arrow_ipc", "quantiles", "thresholds_days", "omit_defaults", "histories", "model", "version")
    RECORDS_FIELD_NUMBER: _ClassVar[int]
    ARROW_IPC_FIELD_NUMBER: _ClassVar[int]
    QUANTILES_FIELD_NUMBER: _ClassVar[int]
    THRESHOLDS_DAYS_FIELD_NUMBER: _ClassVar[int]
    OMIT_DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    HISTORIES_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    records: _containers.RepeatedCompositeFieldContainer[Record]
    arrow_ipc: bytes
    quantiles: _containers.RepeatedScalarFieldContainer[float]
    thresholds_days: _containers.RepeatedScalarFieldContainer[int]
    omit_defaults: bool
    histories: _containers.RepeatedCompositeFieldContainer[History]
    model: str
    version: int
    def __init__(self, records: _Optional[_Iterable[_Union[Record, _Mapping]]] = ..., arrow_ipc: _Optional[bytes] = ..., quantiles: _Optional[_Iterable[float]] = ..., thresholds_days: _Optional[_Iterable[int]] = ..., omit_defaults: _Optional[bool] = ..., histories: _Optional[_Iterable[_Union[History, _Mapping]]] = ..., model: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class ForecastGroupResponse(_message.Message):
    __slots__ = ("model_version", "members", "refused_members", "mean_days", "sd_days", "quantiles", "expected_members_with_any_absence", "long_absences", "mean_full_time_days", "model_name", "refusals")
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    REFUSED_MEMBERS_FIELD_NUMBER: _ClassVar[int]
    MEAN_DAYS_FIELD_NUMBER: _ClassVar[int]
    SD_DAYS_FIELD_NUMBER: _ClassVar[int]
    QUANTILES_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_MEMBERS_WITH_ANY_ABSENCE_FIELD_NUMBER: _ClassVar[int]
    LONG_ABSENCES_FIELD_NUMBER: _ClassVar[int]
    MEAN_FULL_TIME_DAYS_FIELD_NUMBER: _ClassVar[int]
    MODEL_NAME_FIELD_NUMBER: _ClassVar[int]
    REFUSALS_FIELD_NUMBER: _ClassVar[int]
    model_version: int
    members: int
    refused_members: int
    mean_days: float
    sd_days: float
    quantiles: _containers.RepeatedCompositeFieldContainer[Quantile]
    expected_members_with_any_absence: float
    long_absences: _containers.RepeatedCompositeFieldContainer[LongAbsences]
    mean_full_time_days: float
    model_name: str
    refusals: _containers.RepeatedCompositeFieldContainer[RefusalCount]
    def __init__(self, model_version: _Optional[int] = ..., members: _Optional[int] = ..., refused_members: _Optional[int] = ..., mean_days: _Optional[float] = ..., sd_days: _Optional[float] = ..., quantiles: _Optional[_Iterable[_Union[Quantile, _Mapping]]] = ..., expected_members_with_any_absence: _Optional[float] = ..., long_absences: _Optional[_Iterable[_Union[LongAbsences, _Mapping]]] = ..., mean_full_time_days: _Optional[float] = ..., model_name: _Optional[str] = ..., refusals: _Optional[_Iterable[_Union[RefusalCount, _Mapping]]] = ...) -> None: ...

class RefusalCount(_message.Message):
    __slots__ = ("reason", "question", "members")
    REASON_FIELD_NUMBER: _ClassVar[int]
    QUESTION_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FIELD_NUMBER: _ClassVar[int]
    reason: str
    question: str
    members: int
    def __init__(self, reason: _Optional[str] = ..., question: _Optional[str] = ..., members: _Optional[int] = ...) -> None: ...

class LongAbsences(_message.Message):
    __slots__ = ("threshold_days", "expected_members")
    THRESHOLD_DAYS_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_MEMBERS_FIELD_NUMBER: _ClassVar[int]
    threshold_days: int
    expected_members: float
    def __init__(self, threshold_days: _Optional[int] = ..., expected_members: _Optional[float] = ...) -> None: ...

class GetModelRequest(_message.Message):
    __slots__ = ("model", "version")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    model: str
    version: int
    def __init__(self, model: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class GetModelResponse(_message.Message):
    __slots__ = ("model_name", "model_version", "method", "questionnaire", "validation", "comparisons", "effects_note")
    MODEL_NAME_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    QUESTIONNAIRE_FIELD_NUMBER: _ClassVar[int]
    VALIDATION_FIELD_NUMBER: _ClassVar[int]
    COMPARISONS_FIELD_NUMBER: _ClassVar[int]
    EFFECTS_NOTE_FIELD_NUMBER: _ClassVar[int]
    model_name: str
    model_version: int
    method: str
    questionnaire: Questionnaire
    validation: Validation
    comparisons: _containers.RepeatedCompositeFieldContainer[Comparison]
    effects_note: str
    def __init__(self, model_name: _Optional[str] = ..., model_version: _Optional[int] = ..., method: _Optional[str] = ..., questionnaire: _Optional[_Union[Questionnaire, _Mapping]] = ..., validation: _Optional[_Union[Validation, _Mapping]] = ..., comparisons: _Optional[_Iterable[_Union[Comparison, _Mapping]]] = ..., effects_note: _Optional[str] = ...) -> None: ...

class Questionnaire(_message.Message):
    __slots__ = ("questions", "response", "max_days", "any_absence_only", "exposure", "id_column", "unused", "register", "team_column")
    QUESTIONS_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    MAX_DAYS_FIELD_NUMBER: _ClassVar[int]
    ANY_ABSENCE_ONLY_FIELD_NUMBER: _ClassVar[int]
    EXPOSURE_FIELD_NUMBER: _ClassVar[int]
    ID_COLUMN_FIELD_NUMBER: _ClassVar[int]
    UNUSED_FIELD_NUMBER: _ClassVar[int]
    REGISTER_FIELD_NUMBER: _ClassVar[int]
    TEAM_COLUMN_FIELD_NUMBER: _ClassVar[int]
    questions: _containers.RepeatedCompositeFieldContainer[Question]
    response: str
    max_days: int
    any_absence_only: bool
    exposure: str
    id_column: str
    unused: _containers.RepeatedScalarFieldContainer[str]
    register: Register
    team_column: str
    def __init__(self, questions: _Optional[_Iterable[_Union[Question, _Mapping]]] = ..., response: _Optional[str] = ..., max_days: _Optional[int] = ..., any_absence_only: _Optional[bool] = ..., exposure: _Optional[str] = ..., id_column: _Optional[str] = ..., unused: _Optional[_Iterable[str]] = ..., register: _Optional[_Union[Register, _Mapping]] = ..., team_column: _Optional[str] = ...) -> None: ...

class Register(_message.Message):
    __slots__ = ("outcome", "horizon", "period", "start", "sickness_types", "history_questions", "full_year_days")
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    HORIZON_FIELD_NUMBER: _ClassVar[int]
    PERIOD_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    SICKNESS_TYPES_FIELD_NUMBER: _ClassVar[int]
    HISTORY_QUESTIONS_FIELD_NUMBER: _ClassVar[int]
    FULL_YEAR_DAYS_FIELD_NUMBER: _ClassVar[int]
    outcome: str
    horizon: str
    period: str
    start: str
    sickness_types: _containers.RepeatedScalarFieldContainer[str]
    history_questions: _containers.RepeatedScalarFieldContainer[str]
    full_year_days: int
    def __init__(self, outcome: _Optional[str] = ..., horizon: _Optional[str] = ..., period: _Optional[str] = ..., start: _Optional[str] = ..., sickness_types: _Optional[_Iterable[str]] = ..., history_questions: _Optional[_Iterable[str]] = ..., full_year_days: _Optional[int] = ...) -> None: ...

class Question(_message.Message):
    __slots__ = ("name", "kind", "levels", "reference", "allowed", "bounds", "pools_other", "missing_codes", "group", "items", "min_items")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    LEVELS_FIELD_NUMBER: _ClassVar[int]
    REFERENCE_FIELD_NUMBER: _ClassVar[int]
    ALLOWED_FIELD_NUMBER: _ClassVar[int]
    BOUNDS_FIELD_NUMBER: _ClassVar[int]
    POOLS_OTHER_FIELD_NUMBER: _ClassVar[int]
    MISSING_CODES_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    MIN_ITEMS_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: QuestionKind
    levels: _containers.RepeatedScalarFieldContainer[str]
    reference: _struct_pb2.Value
    allowed: Range
    bounds: Range
    pools_other: bool
    missing_codes: _containers.RepeatedScalarFieldContainer[str]
    group: str
    items: _containers.RepeatedCompositeFieldContainer[Question]
    min_items: int
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[_Union[QuestionKind, str]] = ..., levels: _Optional[_Iterable[str]] = ..., reference: _Optional[_Union[_struct_pb2.Value, _Mapping]] = ..., allowed: _Optional[_Union[Range, _Mapping]] = ..., bounds: _Optional[_Union[Range, _Mapping]] = ..., pools_other: _Optional[bool] = ..., missing_codes: _Optional[_Iterable[str]] = ..., group: _Optional[str] = ..., items: _Optional[_Iterable[_Union[Question, _Mapping]]] = ..., min_items: _Optional[int] = ...) -> None: ...

class Range(_message.Message):
    __slots__ = ("low", "high")
    LOW_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    low: float
    high: float
    def __init__(self, low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...

class Validation(_message.Message):
    __slots__ = ("method", "rows", "people", "cv_mlpd", "baseline_mlpd", "gain_se", "baseline")
    METHOD_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    PEOPLE_FIELD_NUMBER: _ClassVar[int]
    CV_MLPD_FIELD_NUMBER: _ClassVar[int]
    BASELINE_MLPD_FIELD_NUMBER: _ClassVar[int]
    GAIN_SE_FIELD_NUMBER: _ClassVar[int]
    BASELINE_FIELD_NUMBER: _ClassVar[int]
    method: str
    rows: int
    people: int
    cv_mlpd: float
    baseline_mlpd: float
    gain_se: float
    baseline: str
    def __init__(self, method: _Optional[str] = ..., rows: _Optional[int] = ..., people: _Optional[int] = ..., cv_mlpd: _Optional[float] = ..., baseline_mlpd: _Optional[float] = ..., gain_se: _Optional[float] = ..., baseline: _Optional[str] = ...) -> None: ...

class Comparison(_message.Message):
    __slots__ = ("question", "level", "outcome", "mean", "low50", "high50", "low95", "high95", "typical_change")
    QUESTION_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    LOW50_FIELD_NUMBER: _ClassVar[int]
    HIGH50_FIELD_NUMBER: _ClassVar[int]
    LOW95_FIELD_NUMBER: _ClassVar[int]
    HIGH95_FIELD_NUMBER: _ClassVar[int]
    TYPICAL_CHANGE_FIELD_NUMBER: _ClassVar[int]
    question: str
    level: str
    outcome: str
    mean: float
    low50: float
    high50: float
    low95: float
    high95: float
    typical_change: float
    def __init__(self, question: _Optional[str] = ..., level: _Optional[str] = ..., outcome: _Optional[str] = ..., mean: _Optional[float] = ..., low50: _Optional[float] = ..., high50: _Optional[float] = ..., low95: _Optional[float] = ..., high95: _Optional[float] = ..., typical_change: _Optional[float] = ...) -> None: ...

class MatchColumnsRequest(_message.Message):
    __slots__ = ("names", "model", "version")
    NAMES_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    model: str
    version: int
    def __init__(self, names: _Optional[_Iterable[str]] = ..., model: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class MatchColumnsResponse(_message.Message):
    __slots__ = ("model_version", "read_positions", "ignored_positions", "id_position", "id_column", "model_name")
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    READ_POSITIONS_FIELD_NUMBER: _ClassVar[int]
    IGNORED_POSITIONS_FIELD_NUMBER: _ClassVar[int]
    ID_POSITION_FIELD_NUMBER: _ClassVar[int]
    ID_COLUMN_FIELD_NUMBER: _ClassVar[int]
    MODEL_NAME_FIELD_NUMBER: _ClassVar[int]
    model_version: int
    read_positions: _containers.RepeatedScalarFieldContainer[int]
    ignored_positions: _containers.RepeatedScalarFieldContainer[int]
    id_position: int
    id_column: str
    model_name: str
    def __init__(self, model_version: _Optional[int] = ..., read_positions: _Optional[_Iterable[int]] = ..., ignored_positions: _Optional[_Iterable[int]] = ..., id_position: _Optional[int] = ..., id_column: _Optional[str] = ..., model_name: _Optional[str] = ...) -> None: ...
