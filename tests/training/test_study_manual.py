"""docs/study-file.md keeps up with the study's keys."""

import re
import tomllib
from pathlib import Path

from poissa.training.study import Study, make_study

PAGE = (Path(__file__).parents[2] / "docs" / "study-file.md").read_text(encoding="utf-8")


def test_every_key_is_described():
    schema = Study.model_json_schema()
    keys = {key for part in (schema, *schema["$defs"].values()) for key in part["properties"]}
    described = re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", PAGE)))
    assert keys - set(described) == set()


def test_the_example_is_a_valid_study():
    (example,) = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
    assert len(make_study(tomllib.loads(example)).column("epworth").items) == 8
