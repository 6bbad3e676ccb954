import json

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


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:1000],
        lambda text: "[]",
        lambda text: text.replace('"type":"matern52"', '"type":"os.system"'),
        lambda text: text.replace('"weight":1.0', '"weight":0.5'),
        lambda text: text.replace('"dispersion":', '"dispersion":-'),
    ],
)
def test_a_damaged_file_is_refused(file, damage):
    file.write_text(damage(file.read_text()))
    with pytest.raises(ModelFileError, match="damaged"):
        load_model(file)


def test_a_file_from_a_later_release_asks_for_an_upgrade(file):
    file.write_text(json.dumps(json.loads(file.read_text()) | {"version": 999}))
    with pytest.raises(ModelFileError, match="upgrade"):
        load_model(file)
