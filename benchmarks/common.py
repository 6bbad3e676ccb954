"""What the training benchmarks share: their arguments, their data and their peers."""

import argparse
import json
import os
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from poissa.model.answers import AnswerReader
from poissa.training import read_study
from poissa.training.data.dataset import make_dataset
from poissa.training.data.design import Design

HERE = Path(__file__).parent
COLUMNS = {"response": "absence_days", "id": "person_id"}
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def parser(description, peers=True):
    arguments = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    arguments.add_argument("data", type=Path, help="the folder with the NHIS work-loss files")
    if peers:
        arguments.add_argument("--peers", help="a Python with benchmarks/peers/fitting.txt")
    return arguments


def nhis(folder):
    """The 541 rows, the full file's same columns, and its rows that are not among the 541."""
    small = pd.read_csv(folder / "nhis2017_workloss_541.csv")
    full = pd.read_csv(folder / "nhis2017_workloss.csv")[small.columns]
    return small, full, full[~full.person_id.isin(small.person_id)]


def resampled(frame, rows, seed=0):
    """The table, then rows drawn from it with noise on the columns of many values."""
    rng = np.random.default_rng(seed)
    extra = frame.sample(rows - len(frame), replace=True, random_state=rng)
    for name in ("age", "activity_min_week", "drinks_week", "bmi", "work_hours", "years_in_job"):
        extra[name] = (extra[name] * rng.normal(1, 0.05, len(extra))).round(1)
    return pd.concat([frame, extra], ignore_index=True).assign(person_id=np.arange(rows))


def mlpd(model, frame):
    days = frame[model.questionnaire.response.name].to_numpy()
    return model.log_scores(model.reader.read_table(frame), days)[0].mean()


def r_has(*packages):
    """Whether Rscript can load them; says so when it cannot."""
    command = ["Rscript", "-e", "; ".join(f"library({name})" for name in packages)]
    if shutil.which("Rscript") and not subprocess.run(command, capture_output=True).returncode:
        return True
    print(f"R is skipped: it needs Rscript with {' and '.join(packages)}.")
    return False


def run_peer(python, module, train, test, *arguments):
    """A peer's JSON, from inputs imputed and standardised on the training rows."""
    study = read_study(HERE / "nhis_thesis.toml", fitting={"warp_skewed": False})
    data = make_dataset(train, study)
    encode = Design(data, study.fitting, 0).encoding.impute
    x, x_test = (
        encode(data.answers.codes),
        encode(AnswerReader(data.questionnaire).read_table(test).codes),
    )
    return run_on_arrays(
        python, module, *arguments, x=x, y=data.y, x_test=x_test, y_test=test.absence_days
    )


def run_on_arrays(python, module, *arguments, **arrays):
    with TemporaryDirectory() as folder:
        np.savez(file := Path(folder, "arrays.npz"), **arrays)
        command = [python, "-m", f"benchmarks.{module}", file, *map(str, arguments)]
        output = subprocess.check_output(command, env=os.environ | ONE_THREAD)
    return json.loads(output.splitlines()[-1])
