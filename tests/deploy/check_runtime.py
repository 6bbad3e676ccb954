"""The install that the image holds, with no development package and no program on the PATH.

Run by `make check-deploy`.
"""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.deploy.containers import DEPLOY, ROOT

# Python has no flag to stand in for another system, so each process loses what Windows lacks.
WITHOUT_POSIX = """
import os, sys
for name in ("getuid", "geteuid", "getgid", "fchmod", "chown", "fchown", "sched_getaffinity",
             "killpg", "getpgid", "setsid", "getloadavg", "mkfifo"):
    delattr(os, name)
sys.modules["resource"] = sys.modules["uvloop"] = None
"""


@pytest.fixture(scope="module")
def install(tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("runtime")
    *_, flags = re.findall("^RUN uv (sync .*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)
    # `uv run` names itself in UV. The wheel that uv has cached may be of older code.
    command = [os.environ.get("UV", "uv"), *flags.split(), "--reinstall-package", "poissa", "-q"]
    environment = os.environ | {"UV_PROJECT_ENVIRONMENT": str(folder), "VIRTUAL_ENV": str(folder)}
    subprocess.run(command, cwd=ROOT, env=environment, check=True)
    return folder


@pytest.fixture
def poissa(install, tmp_path, cohort):
    cohort.to_csv(tmp_path / "cohort.csv", index=False)

    def run(command: str, **variables: str) -> str:
        done = subprocess.run(
            [install / "bin/poissa", *command.split()],
            cwd=tmp_path,
            env={"PATH": "", "HOME": str(tmp_path), **variables},
            capture_output=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    return run


TRAIN = "train cohort.csv --response absence_days --id employee_id --model negbin/linear"


def test_the_demo(poissa):
    assert "95% interval" in poissa("demo")


def test_training_on_two_workers_ends(poissa):
    assert json.loads(poissa(f"{TRAIN} --workers 2 --json"))["alias"] == "champion"


def test_an_analysts_commands_without_posix_calls_or_utf8(poissa, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WITHOUT_POSIX)
    system = {"PYTHONPATH": str(tmp_path), "PYTHONIOENCODING": "cp1252", "LC_ALL": "C"}
    system |= {"PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    poissa("init cohort.csv --response absence_days --out study.toml", **system)
    assert "as champion" in poissa(f"{TRAIN} --workers 2", **system)
    printed = poissa("evaluate cohort.csv --out pages", **system)
    assert printed.encode("cp1252", "ignore").decode("cp1252") != printed
    poissa("predict cohort.csv --out forecasts.xlsx", **system)
    assert (tmp_path / "forecasts.xlsx").is_file()
