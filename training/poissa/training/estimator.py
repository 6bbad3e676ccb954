"""poissa as a scikit-learn estimator. No other module imports scikit-learn."""

import warnings
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from poissa.errors import InputError
from poissa.model.answers import Answers, find_column, row_number
from poissa.model.arrays import Array
from poissa.model.observed import refuse_rows
from poissa.model.questionnaire import Flag
from poissa.training.pipeline import fit
from poissa.training.study import Study


class AbsenceRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """One poissa model, for `Pipeline`, `cross_val_score` and `GridSearchCV`.

    `X` is a frame, which may hold text and missing values, or a 2-D array. `y` may be left out
    when the setting `response` names a column of `X`.

    Args:
        model: The model to fit, as family/structure.
        settings: As for `poissa.training.fit`: `study`, or keys of the study file such as `id`,
            `exposure` and `fitting`. `set_params` reaches into a section as `fitting__NAME`.

    Attributes:
        model_: The fitted `Model`, which also gives distributions, effects and team totals.

    Example:
        >>> from sklearn.model_selection import cross_val_score
        >>> X, y = frame[["age", "sex", "deps_score"]], frame["absence_days"]
        >>> cross_val_score(AbsenceRegressor("negbin/linear"), X, y, cv=3).shape
        (3,)
    """

    def __init__(self, model: str = "hurdle-negbin/matern52", **settings: Any) -> None:
        self.model = model
        self._settings = settings

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """`model`, and the settings that have been given."""
        return {"model": self.model, **self._settings}

    def set_params(self, **params: Any) -> Self:
        """Set `model` or any setting, whether or not it was given before."""
        self.model = params.pop("model", self.model)
        for path, value in sorted(params.items()):  # a whole section before its keys
            if path != "study" and path.split("__")[0] not in Study.model_fields:
                raise InputError(f"{path}: no such setting")
            self._settings = _with_setting(self._settings, path, value)
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the model to the rows `X` and their days of absence `y`."""
        frame = _as_frame(X)
        response = self._settings.get("response") or getattr(
            self._settings.get("study"), "response", None
        )
        if not response:
            if y is None:
                raise InputError("give y, or name a column of X in the setting `response`")
            response = name if isinstance(name := getattr(y, "name", None), str) else "y"
            # A predictor that happens to be called y is not the response.
            while response != name and find_column(frame, response) is not None:
                response += "_"
        settings: dict[str, Any] = self._settings | {"response": response}
        self.model_ = fit(_with_response(frame, response, y), model=self.model, **settings)
        self.n_features_in_, self._columns = frame.shape[1], frame.columns
        self.__dict__.pop("feature_names_in_", None)
        if isinstance(X, pd.DataFrame):
            self.feature_names_in_ = np.array(frame.columns, dtype=object)
        return self

    def predict(self, X: Any) -> Array:
        """(n,) forecast means: days or, for a model of any absence alone, its chance."""
        answers = self._answers(self._frame(X))
        unscored: Array = np.zeros(len(answers), dtype=self.model_.kind.dtype)
        return np.asarray(self.model_.log_scores(answers, unscored)[1])

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log predictive density (MLPD) of the known values of `y`. Higher is better."""
        frame = self._frame(X)
        kind, response = self.model_.kind, self.model_.questionnaire.response
        observed = kind.read(_with_response(frame, response.name, y), response)[1]
        known = np.flatnonzero(~np.isnan(observed))
        if not len(known):
            raise InputError(f"no row has a known {response.name}")
        answers = self._answers(frame).take(known)
        return float(self.model_.log_scores(answers, observed[known].astype(kind.dtype))[0].mean())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        inputs = tags.input_tags
        inputs.allow_nan = inputs.string = inputs.categorical = inputs.sparse = True
        return tags

    def _frame(self, X: Any) -> pd.DataFrame:
        """A frame's columns are matched by name, and an array's by position."""
        check_is_fitted(self)
        frame = _as_frame(X)
        if isinstance(X, pd.DataFrame) and hasattr(self, "feature_names_in_"):
            return frame
        if frame.shape[1] != self.n_features_in_:
            raise InputError(
                f"X has {frame.shape[1]} columns, and had {self.n_features_in_} in fit"
            )
        return frame.set_axis(self._columns, axis=1)

    def _answers(self, frame: pd.DataFrame) -> Answers:
        """Every row's answers. An array has no `error` column, so an unusable row is an error."""
        answers = self.model_.reader.read_table(frame)
        # In cross-validation, a rare level can lie in the test fold alone.
        unseen = answers.flags == Flag.UNKNOWN_LEVEL
        unusable = (answers.flags >= Flag.NOT_A_NUMBER) & ~unseen
        for row, problem in sorted(answers.problems.items()):
            if problem.reason != Flag.UNKNOWN_LEVEL.name:
                raise InputError(f"row {row_number(frame, row)}, {problem}")
        for column, question in enumerate(self.model_.questionnaire.questions):
            refuse_rows(frame, unusable[:, column], question.name, "not a usable number")
            if unseen[:, column].any():
                message = f"{question.name}: levels that fit did not see count as missing"
                warnings.warn(message, stacklevel=3)
        return replace(answers, problems={})


def _with_setting(settings: Any, path: str, value: Any) -> dict[str, Any]:
    """A copy of `settings` with the key `section__name` set. The caller's dicts stay unchanged."""
    if hasattr(settings, "model_dump"):
        settings = settings.model_dump(exclude_unset=True)
    key, _, rest = path.partition("__")
    return {**settings, key: _with_setting(settings.get(key) or {}, rest, value) if rest else value}


def _as_frame(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X.rename(columns=str)
    cells = X.toarray() if issparse(X) else X
    cells = cells if isinstance(cells, np.ndarray) else np.asarray(cells, dtype=object)
    if cells.ndim != 2:
        raise InputError(f"X: expected a pandas DataFrame or a 2-D array, got {type(X).__name__}")
    return pd.DataFrame(cells).add_prefix("x").infer_objects()


def _with_response(frame: pd.DataFrame, name: str, y: Any) -> pd.DataFrame:
    """The rows with `y` as the column `name`, matched by position as scikit-learn does."""
    if y is None:
        return frame
    values = np.asarray(y)
    if values.shape not in ((len(frame),), (len(frame), 1)):
        raise InputError(f"y: expected one value for each of the {len(frame):,} rows of X")
    present = find_column(frame, name)
    frame = frame.copy(deep=False)
    frame[name if present is None else present.name] = values.ravel()
    return frame
