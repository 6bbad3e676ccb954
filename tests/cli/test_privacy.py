"""Nothing of any one person leaves `poissa train`, whether it succeeds or fails."""

import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from poissa.cli.main import main
from poissa.errors import FitError
from poissa.model.storage import load_model
from poissa.training.simulate import simulate_cohort

WORDS = ("zqid", "zqname", "zqtext", "zqrare", "zqonly", "zqslip", "zqcode")
NUMBERS = (7654.3219, 11.135791, 25.864213)  # the largest, the smallest and an ordinary one
TRAIN = ["train", "--response", "absence_days", "--workers", "1", "--folds", "2"]


@pytest.fixture(scope="module")
def marked():
    """150 people, of whom the first has 12 rows and a job that nobody else has."""
    frame = simulate_cohort(161, seed=2, missing=0).iloc[:, :9]
    who = np.maximum(np.arange(161) - 11, 0)
    frame["employee_id"] = [f"ZQID{at:04}" for at in who]
    frame["k"] = [f"zqcode-{at}" for at in who]
    frame["who"] = [f"Zqname Aa{chr(97 + at % 26)}{chr(97 + at // 26)}" for at in who]
    frame["remarks"] = [f"zqtext about my back {at}" if at % 2 else "none" for at in who]
    frame["job"] = np.where(who == 0, "zqrare", np.where(who % 2, "clerk", "welder"))
    frame["illness"] = np.where(who == 7, "zqonly", "none")
    frame["bmi"] += np.random.default_rng(0).random(161)
    frame.loc[20:22, "bmi"] = NUMBERS
    return frame


def markers_in(content):
    spelled = [text for n in NUMBERS for text in (f"{n}"[:7], f"{n:,}"[:7])]
    found = [text for text in (*WORDS, *spelled) if text.encode() in content.lower()]
    return found + [number for number in NUMBERS if struct.pack("d", number) in content]


def all_bytes(folder):
    paths = sorted(folder.rglob("*"))
    return b"\n".join(bytes(p) + (p.read_bytes() if p.is_file() else b"") for p in paths)


@pytest.fixture(scope="module")
def trained(marked, tmp_path_factory):
    data, folder = tmp_path_factory.mktemp("data") / "t.csv", tmp_path_factory.mktemp("store")
    marked.to_csv(data, index=False)
    assert set(markers_in(data.read_bytes())) >= set(WORDS) - {"zqslip"} | {"7654.32"}
    environment = os.environ | {"TMPDIR": str(folder)}
    environment.pop("MLFLOW_TRACKING_URI", None)
    command = [sys.executable, "-m", "poissa", *TRAIN, str(data)]
    command += ["--model", "hurdle-ordinal/spline+matern52"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)
    return folder, done.stdout + done.stderr


def test_no_marker_is_in_the_store_the_report_or_the_output(trained):
    folder, output = trained
    assert {"mlflow.db", "model.json", "report.html"} <= {path.name for path in folder.rglob("*")}
    stored = all_bytes(folder)
    assert b"welder" in stored
    assert markers_in(stored + output) == []


def numbers_in(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from numbers_in(item)
    elif isinstance(value, int | float):
        yield value


def test_no_stored_array_holds_a_training_row(trained, marked):
    (path,) = trained[0].rglob("model.json")
    model = load_model(path)
    codes = model.reader.read_table(marked).codes
    inputs = model.encoding.impute(codes)
    stored = np.array(list(numbers_in(json.loads(path.read_bytes()))))

    def holds(numbers, values):
        return np.isclose(numbers[:, None], values, rtol=1e-9, atol=0).any()

    # Each person's BMI is theirs alone, so a row in any order or shape would show as its BMI.
    bmi = model.questionnaire.names.index("bmi")
    raw, encoded = marked["bmi"].to_numpy(), inputs[:, model.encoding.question == bmi].ravel()
    assert holds(np.append(stored, inputs[30]), encoded)
    assert not holds(stored, encoded)
    assert not holds(stored, raw)
    windows = np.lib.stride_tricks.sliding_window_view(stored, 12)
    assert not (windows == marked["absence_days"].to_numpy()[40:52]).all(axis=1).any()


@pytest.fixture
def fail(tmp_path, monkeypatch, capfd):
    def fail(text, *arguments):
        data, folder = tmp_path / "t.csv", tmp_path / "store"
        data.write_text(text)
        folder.mkdir()
        monkeypatch.chdir(folder)
        monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
        with pytest.raises(SystemExit) as ended:
            main([*TRAIN, str(data), "--model", "negbin/linear", *arguments])
        printed = "".join(capfd.readouterr())
        assert ended.value.code
        assert markers_in(printed.encode() + all_bytes(Path.cwd())) == []
        return printed

    return fail


@pytest.mark.parametrize(
    ("column", "cell", "message"),
    [
        ("absence_days", "zqslip", "not a number"),
        ("absence_days", NUMBERS[0], "more than max_days"),
        ("bmi", "zqslip", "not a number"),
    ],
)
def test_a_bad_cell_is_not_quoted(marked, fail, column, cell, message):
    frame = marked.astype(object)
    frame.loc[30, column] = cell
    assert f"row 32, {column}: {message}" in fail(frame.to_csv(index=False))


def test_a_broken_or_headless_file_is_not_quoted(marked, fail):
    assert "error" in fail(marked.to_csv(index=False, header=False) + 'ZQID9,"zqslip\n')


@pytest.mark.parametrize("crashes", [False, True])
def test_a_failed_fit_quotes_nothing(marked, fail, monkeypatch, crashes):
    def fit_part(*_):
        raise ValueError(marked.to_csv()) if crashes else FitError("it did not converge")

    monkeypatch.setattr("poissa.training.fitting.fitter.fit_part", fit_part)
    assert "error" in fail(marked.to_csv(index=False))
