"""The study file: everything an analyst can declare about a training run."""

import tomllib
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

from pydantic import Field, ValidationError, model_validator

from poissa.errors import InputError, require_type
from poissa.model.questionnaire import DEFAULT_MAX_DAYS, Kind, level_key
from poissa.text import fold
from poissa.training.study.fitting import (
    ErrorSettings,
    FittingSettings,
    RandomSettings,
    StudySection,
)

Answer: TypeAlias = str | bool | float

MAX_DAYS_LIMIT = 5000
MAX_LEVELS = 200
MAX_GROUPINGS = 5


class Column(StudySection):
    """What is declared about one predictor; the rest is inferred."""

    type: Kind | None = None
    levels: tuple[Answer, ...] = Field(default=(), max_length=MAX_LEVELS)  # in order, if ordinal
    range: tuple[float, float] | None = None
    missing: tuple[Answer, ...] = ()
    reference: Answer | None = None
    group: str = ""
    label: str = ""
    # A summed scale. Its levels, range and missing codes then describe each item.
    items: tuple[str, ...] = ()
    min_items: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({level_key(level) for level in self.levels}) < len(self.levels):
            raise ValueError("a level is listed twice")
        if len(self.levels) == 1 or (self.type == "binary" and len(self.levels) > 2):
            raise ValueError("list two levels for a binary item, and at least two for any other")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("range must be [lowest, highest]")
        if self.range and (self.levels or self.type not in (None, "numeric")):
            raise ValueError("only a numeric item has a range, and it has no levels")
        if self.levels and self.type == "numeric" and not self.items:
            raise ValueError("a numeric item has no levels")
        if self.min_items and self.min_items > len(self.items):
            raise ValueError("min_items is more than the number of items")
        return self


class FileSettings(StudySection):
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header_row: int | str | None = None
    sheet: str | int | None = None


class ValidationSettings(StudySection):
    method: Literal["kfold", "holdout", "loo", "latest", "sites"] = "kfold"
    folds: int = Field(default=5, ge=2, le=50)
    holdout_share: float = Field(default=0.25, gt=0, lt=1)
    column: str | None = None  # the period for "latest", the site for "sites"
    max_rows: int = Field(default=25_000, ge=100)  # a larger table is sampled, by person
    stack: bool | None = None  # by default, unless the candidates are named

    @model_validator(mode="after")
    def _suits_method(self) -> Self:
        if (self.method in ("latest", "sites")) != (self.column is not None):
            raise ValueError('the methods "latest" and "sites", and only they, take a column')
        changed = self.model_dump(exclude_defaults=True)
        if "holdout_share" in changed and self.method != "holdout":
            raise ValueError('only the method "holdout" takes holdout_share')
        if "folds" in changed and self.method in ("holdout", "latest"):
            raise ValueError(f'the method "{self.method}" has no folds')
        return self


class Study(StudySection):
    response: str = ""  # a table from `prepare` names its own
    id: str | None = None
    exposure: str | None = None
    exposure_in_days: bool = False
    rescale_to_days: float | None = Field(
        default=None, gt=0
    )  # in place of an offset, as in the thesis
    max_days: int = Field(default=DEFAULT_MAX_DAYS, ge=1, le=MAX_DAYS_LIMIT)
    predictors: tuple[str, ...] | None = None  # by default, every suitable column
    exclude: tuple[str, ...] = ()
    missing: tuple[Answer, ...] = ()  # codes that mean "no answer" in every predictor
    columns: dict[str, Column] = Field(default={})
    random: dict[str, RandomSettings] = Field(default={}, max_length=MAX_GROUPINGS)
    errors: ErrorSettings | None = None
    models: tuple[str, ...] = ()
    preset: Literal["thesis"] | None = None
    prune: bool = False  # also refit with only the predictors whose signs are known
    max_questions: int | None = Field(default=None, ge=0)  # that the model may ask
    seed: int = Field(default=0, ge=0)
    file: FileSettings = FileSettings()
    validation: ValidationSettings = ValidationSettings()
    fitting: FittingSettings = FittingSettings()

    @model_validator(mode="after")
    def _exposure_is_named(self) -> Self:
        if (self.exposure_in_days or self.rescale_to_days) and not self.exposure:
            raise ValueError("exposure_in_days and rescale_to_days need an exposure column")
        return self

    @model_validator(mode="after")
    def _one_way_to_choose_predictors(self) -> Self:
        rivals = self.prune or self.preset or self.validation.method == "loo"
        if self.max_questions is not None and rivals:
            raise ValueError('max_questions goes with neither prune, a preset nor the method "loo"')
        return self

    def column(self, name: str) -> Column:
        return next((c for key, c in self.columns.items() if fold(key) == fold(name)), Column())

    def growing_groups(self, present: list[str]) -> dict[tuple[str, ...], list[int]]:
        """No group, the first that is declared, the first two, ..., the ungrouped last.

        `present` holds each predictor's group; the result, their positions by groups' names.
        """
        declared = dict.fromkeys(column.group for column in self.columns.values() if column.group)
        order = [group for group in (*declared, "") if group in present]
        return {
            tuple(group or "others" for group in order[:count]): [
                index for index, group in enumerate(present) if group in order[:count]
            ]
            for count in range(len(order) + 1)
        }

    def refuse(self, job: str, *keys: str) -> None:
        """InputError if the study sets any of these keys, which `job` cannot honour."""
        changed = self.model_dump(exclude_defaults=True)
        if key := next((key for key in keys if key in changed), None):
            raise InputError(f"{key}: {job} cannot use this setting; remove it, or use train")

    def updated(self, **settings: Any) -> "Study":
        return make_study(self.model_dump(exclude_unset=True), **settings)


def read_study(path: Path | str | None, **settings: Any) -> Study:
    """The study in a TOML file, if one is given, with `settings` taking precedence.

    Args:
        path: The study file, or None.
        settings: Keys of the study file. A dict is merged into its section.

    Example:
        >>> _ = Path("study.toml").write_text('response = "days"')
        >>> read_study("study.toml", validation={"folds": 3}).validation.folds
        3
    """
    try:
        declared = tomllib.loads(Path(path).read_text(encoding="utf-8-sig")) if path else {}
    except UnicodeDecodeError:
        raise InputError(f"{path}: save the study file as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: {error}") from None
    return make_study(declared, **settings)


def study_from(study: Study | None, **settings: Any) -> Study:
    """The study of a Python call: `settings` over an optional `Study`."""
    if study is None:
        return make_study({}, **settings)
    require_study(study)
    return study.updated(**settings)


def make_study(declared: dict[str, Any], **settings: Any) -> Study:
    """Settings of None are skipped, and those given as a dict are merged into their section."""
    merged = dict(declared)
    for key, value in settings.items():
        if isinstance(value, dict) and isinstance(merged.get(key, {}), dict):
            merged[key] = merged.get(key, {}) | {k: v for k, v in value.items() if v is not None}
        elif value is not None:
            merged[key] = value
    try:
        return Study.model_validate(merged)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(str(part) for part in first["loc"]) or "study"
        cause = "no such setting" if first["type"] == "extra_forbidden" else first["msg"]
        raise InputError(f"{where}: {cause.removeprefix('Value error, ')}") from None


def require_study(value: object) -> None:
    """Refuse an argument that is not a Study."""
    require_type(value, Study, "study", "a Study (from Study(response=...) or read_study)")
