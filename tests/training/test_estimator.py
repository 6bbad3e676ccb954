import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils import estimator_html_repr

from poissa.errors import InputError
from poissa.training import AbsenceRegressor, Study, fit

COLUMNS = ["age", "sex", "deps_score", "pain_impairment"]
MODEL = "negbin/linear"


@pytest.fixture
def xy(cohort):
    return cohort[COLUMNS], cohort["absence_days"]


def test_folds_score_the_mlpd_of_the_models_own_pmf(cohort, xy):
    expected = []
    for train, test in KFold(3).split(cohort):
        model = fit(cohort.iloc[train], model=MODEL, response="absence_days", predictors=COLUMNS)
        pmf = model.predict(cohort.iloc[test], pmf=True).filter(like="pmf_").to_numpy()
        expected.append(np.log(pmf[np.arange(len(test)), xy[1].iloc[test]]).mean())
    assert cross_val_score(AbsenceRegressor(MODEL), *xy, cv=3) == pytest.approx(expected)
    study = Study(response="absence_days", id="employee_id", predictors=COLUMNS)
    whole_table = AbsenceRegressor(MODEL, study=study)
    assert cross_val_score(whole_table, cohort, cv=3) == pytest.approx(expected)


def test_frames_and_arrays_agree(xy):
    X, y = xy
    named = AbsenceRegressor(MODEL).fit(X.rename(columns={"age": "y"}), y.to_numpy())
    assert named.model_.questionnaire.names[0] == "y"
    named.fit(X, y.set_axis(y.index[::-1]))
    expected = named.model_.predict(X)["mean_days"].to_numpy()
    unnamed = AbsenceRegressor(MODEL).fit(X.to_numpy(), y.tolist())
    for regressor in (named, unnamed, pickle.loads(pickle.dumps(named))):
        for rows in (X, X.to_numpy(), X.to_numpy().tolist()):
            assert regressor.predict(rows) == pytest.approx(expected)
    assert named.predict(X[COLUMNS[::-1]]) == pytest.approx(expected)
    assert list(named.feature_names_in_) == COLUMNS


def test_a_search_reaches_models_and_settings_through_a_pipeline(xy):
    columns = make_column_transformer(
        (StandardScaler(), ["deps_score", "pain_impairment"]),
        (OneHotEncoder(), ["sex"]),
        sparse_threshold=1,
    )
    grid = {
        "absenceregressor__model": ["negbin/none", MODEL],
        "absenceregressor__fitting__warp_skewed": [False],
    }
    pipeline = make_pipeline(columns, AbsenceRegressor())
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(*xy)
    expected = {"model": MODEL, "fitting": {"warp_skewed": False}}
    assert search.best_estimator_[-1].get_params() == expected
    assert "warp_skewed" in estimator_html_repr(search.best_estimator_)


def test_parameters_are_cloned_and_never_changed_in_place():
    fitting = {"warp_skewed": False}
    original = AbsenceRegressor(MODEL, max_days=250, fitting=fitting)
    assert clone(original).get_params() == {"model": MODEL, "max_days": 250, "fitting": fitting}
    assert "max_days=250" in repr(original)
    original.set_params(fitting__warp_skewed=True)
    assert fitting == {"warp_skewed": False}
    with pytest.raises(InputError, match="max_day: no such setting"):
        original.set_params(max_day=3)


@pytest.mark.parametrize(
    ("model", "column"), [("bernoulli/linear", "p_any"), ("gaussian/linear", "mean")]
)
def test_other_kinds_of_response(xy, model, column):
    X, y = xy
    regressor = AbsenceRegressor(model).fit(X, y)
    table = regressor.model_.predict(X)
    assert regressor.predict(X) == pytest.approx(table[column].to_numpy())
    if column == "p_any":
        expected = np.log(np.where(y > 0, table.p_any, 1 - table.p_any)).mean()
        assert regressor.score(X, y) == pytest.approx(expected)


def test_an_unseen_level_is_missing_and_other_faults_are_errors(xy):
    X, y = xy
    with pytest.raises(NotFittedError):
        AbsenceRegressor().predict(X)
    regressor = AbsenceRegressor(MODEL).fit(X, y)
    with pytest.warns(UserWarning, match="sex: levels that fit did not see"):
        unseen = regressor.predict(X.assign(sex="x"))
    assert unseen == pytest.approx(regressor.predict(X.assign(sex=None)))
    assert regressor.score(X, y.where(y.index < 50)) == pytest.approx(
        regressor.score(X[:50], y[:50])
    )
    for call, message in [
        (lambda: regressor.predict(X.assign(age="old")), "row 1, age: not a number"),
        (lambda: regressor.predict(X.assign(age="old", sex="x")), "row 1, age: not a"),
        (lambda: regressor.predict(np.ones((2, 3))), "X has 3 columns, and had 4"),
        (lambda: regressor.predict({"age": [30]}), "2-D array, got dict"),
        (lambda: regressor.fit(X, y[:5]), "one value for each of the 400 rows"),
        (lambda: regressor.fit(X), "give y"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_scikit_learn_is_imported_only_on_request():
    code = "import sys, poissa.training; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
