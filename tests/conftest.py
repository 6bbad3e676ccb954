import os

# Tests run in several processes at once.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pandas as pd
import pytest

from poissa.model import Model
from poissa.training import fit
from poissa.training.simulate import simulate_cohort


@pytest.fixture(scope="session")
def cohort() -> pd.DataFrame:
    return simulate_cohort(400, seed=1)


@pytest.fixture(scope="session")
def model(cohort: pd.DataFrame) -> Model:
    return fit(cohort, response="absence_days", id="employee_id", model="hurdle-negbin/matern52")
