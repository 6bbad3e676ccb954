import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from poissa.model import ModelFileError, load_model, save_model


@pytest.fixture
def file(model, tmp_path):
    save_model(model, tmp_path / "model.json")
    return tmp_path / "model.json"


def test_a_loaded_model_forecasts_the_same(model, cohort, file):
    tables = [each.predict(cohort[:50], effects=True) for each in (model, load_model(file))]
    pd.testing.assert_frame_equal(*tables, atol=1e-9)


def test_a_covariance_of_zeros_takes_no_room(model, file):
    (component,) = model.components
    zeros = np.zeros_like(component.covariance)
    save_model(replace(model, components=(replace(component, covariance=zeros),)), file)
    assert file.stat().st_size < 4 * zeros.size
    np.testing.assert_array_equal(load_model(file).components[0].covariance, zeros, strict=True)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:1000],
        lambda text: "[]",
        lambda text: "[" * 100_000,
        lambda text: text.replace('"type":"matern52"', '"type":"os.system"'),
        lambda text: text.replace('"weight":1.0', '"weight":0.5'),
        lambda text: text.replace('"dispersion":', '"dispersion":-'),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_damaged_file_is_refused(file, damage):
    file.write_text(damage(file.read_text()))
    with pytest.raises(ModelFileError, match="damaged"):
        load_model(file)


def test_a_file_from_a_later_release_asks_for_an_upgrade(file):
    file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 999}))
    with pytest.raises(ModelFileError, match="upgrade"):
        load_model(file)
