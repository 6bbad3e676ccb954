"""Models stored by earlier releases open whole, and give the forecasts that they gave then."""

import gzip
from pathlib import Path

import pandas as pd
import pytest

from poissa.model import load_model
from poissa.model.families import FAMILIES

FOLDER = Path(__file__).with_name("stored")
FILES = sorted(FOLDER.glob("*.json.gz"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_the_forecasts_are_as_recorded(file, tmp_path):
    (tmp_path / "model.json").write_bytes(gzip.decompress(file.read_bytes()))
    model = load_model(tmp_path / "model.json")
    expected = pd.read_csv(file.with_suffix("").with_suffix(".csv"), dtype=float)
    found = model.predict(pd.read_csv(FOLDER / "records.csv"), effects=True)
    pd.testing.assert_frame_equal(found[expected.columns], expected, rtol=1e-6, atol=1e-6)


def test_every_family_has_a_stored_model():
    assert {file.name.split("_")[0] for file in FILES} >= set(FAMILIES)
