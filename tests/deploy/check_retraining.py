"""The CronJob's own command, against a local store. Run by `make check-deploy`."""

import subprocess

import numpy as np

from poissa.registry import Registry
from poissa.training.simulate import simulate_cohort
from tests.deploy.check_commands import STUDY
from tests.deploy.containers import Machine, in_kubernetes


def test_only_a_version_that_passes_the_checks_is_promoted(tmp_path):
    machine, job = Machine(tmp_path), in_kubernetes("retraining", "poissa-retraining")
    store = job.env["MLFLOW_TRACKING_URI"] = f"sqlite:///{tmp_path}/mlflow.db"
    (tmp_path / "study.toml").write_text(STUDY)

    def retrain(table):
        table.to_csv(tmp_path / "survey.csv", index=False)
        done = subprocess.run(
            machine.command(job.command), env=machine.env(job), cwd=tmp_path, capture_output=True
        )
        return done.returncode, b"not promoted" in done.stderr, Registry(store).load()[1].version

    cohort = simulate_cohort(2000)
    shuffled = np.random.default_rng(0).permutation(cohort["absence_days"])
    assert retrain(cohort[:1800]) == (0, False, 1)
    assert retrain(cohort.assign(absence_days=shuffled)) == (0, True, 1)
    assert retrain(cohort) == (0, False, 3)
    assert retrain(cohort.drop(columns="absence_days")) == (1, False, 3)
