import pandas as pd
import pytest

from poissa.client import Client
from poissa.training import fit


@pytest.mark.parametrize("name", ["negbin-varying/spline", "probit/polynomial"])
def test_the_server_gives_the_models_own_forecasts(start, cohort, name):
    model = fit(cohort, response="absence_days", id="employee_id", model=name)
    with Client(start(model).address) as client:
        served = client.predict(cohort[:12], effects=True)
    own = model.predict(cohort[:12], effects=True).select_dtypes("number")
    pd.testing.assert_frame_equal(served[own.columns], own, check_dtype=False, atol=1e-6)
