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
    records = pd.read_csv(FOLDER / "records.csv")
    found = model.predict(records, effects=True)
    if "effect_days.team" in expected:
        # Release 0.1.0 held a missing answer at its mean in effects, so that this one differed from
        # the difference of the forecasts.
        usual = records.assign(team=model.questionnaire.questions[-1].reference_answer)
        change = expected.mean_days - model.predict(usual).mean_days
        assert found["effect_days.team"].to_numpy() == pytest.approx(change, abs=1e-3)
        for table in (found, expected):
            table.loc[records.deps_score.isna(), table.filter(like=".team").columns] = 0.0
    # The limits of effects come from the same 100 draws as then, but now in single precision.
    limits = expected.filter(regex=r"_(low|high)\.").columns
    for columns, tolerance in ((expected.columns.drop(limits), 1e-6), (limits, 1e-5)):
        pd.testing.assert_frame_equal(found[columns], expected[columns], rtol=1e-6, atol=tolerance)


def test_every_family_has_a_stored_model():
    assert {file.name.split("_")[0] for file in FILES} >= set(FAMILIES)
