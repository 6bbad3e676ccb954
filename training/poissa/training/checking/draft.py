"""A commented study file that spells out what training would infer."""

import json
import re

from poissa.model.history.rules import POTENTIAL
from poissa.model.privacy import MIN_PEOPLE, enough
from poissa.model.questionnaire import DEFAULT_MAX_DAYS, as_number
from poissa.training.checking.table import ColumnCheck, TableCheck
from poissa.training.study import Study

_OPENING = """\
# A study for `poissa train DATA --study FILE`. As drafted, it declares only what training would
# infer. The manual's page "The study file" describes every key.
"""
_SETTINGS = f"""\
# max_days = {DEFAULT_MAX_DAYS}
# missing = [-99, "don't know"]  # no answer, in every predictor
# models = ["negbin/linear", "hurdle-negbin/matern52"]"""
_COLUMNS = """\
# A predictor can also take:
#   range = [0, 10]      numbers outside it are refused
#   missing = [99]       codes for no answer
#   group = "symptoms"
# If its levels have an order, set type = "ordinal" and list them from lowest to highest.
#
# A summed scale replaces its items. Their levels, range and missing codes go in its section:
#   [columns.deps]
#   items = ["deps_1", "deps_2", "deps_3"]
#   range = [0, 3]       of each item"""


def draft_study(check: TableCheck, study: Study) -> str:
    """It holds no level of fewer than ten people, and no smallest or largest answer."""
    response, id_column = check.named("response"), check.named("id")
    exposure = check.named("exposure")
    lines = [
        _OPENING,
        f"response = {_toml(response)}" if response else '# response = ""  # needed: days absent',
        f"id = {_toml(id_column)}"
        if id_column
        else '# id = ""  # needed if a person has many rows',
        f"exposure = {_toml(exposure)}"
        if exposure
        else f"# exposure = {_toml(POTENTIAL)}  # time at risk",
        "# exposure_in_days = true  # then no forecast exceeds it",
        _SETTINGS,
    ]
    if unused := [column for column in check.columns if column.reason]:
        listed = (f"    {_toml(column.name)},  # {column.reason}" for column in unused)
        lines += ["", "exclude = [", *listed, "]"]
    if settings := study.file.model_dump(exclude_none=True):
        lines += ["", "[file]", *(f"{key} = {_toml(value)}" for key, value in settings.items())]
    lines += ["", _COLUMNS]
    for column in check.columns:
        if column.role in ("predictor", "error"):
            bare = re.fullmatch(r"[A-Za-z0-9_-]+", column.name)
            lines += ["", f"[columns.{column.name if bare else _toml(column.name)}]"]
            lines += _declarations(column)
    return "\n".join(lines) + "\n"


def _declarations(column: ColumnCheck) -> list[str]:
    if column.role == "error":
        return ["# This column stops training; `poissa check` says why."]
    if column.type != "numeric" and not column.levels:
        return [f"# Read as {column.type}. Not listed: a level has fewer than {MIN_PEOPLE} people."]
    lines = [f"type = {_toml(column.type)}"]
    if column.levels:
        lines.append(f"levels = {_toml(column.levels)}")
    if column.missing_codes:
        codes = [c if (n := as_number(c)) is None else int(n) for c in column.missing_codes]
        lines.append(f"missing = {_toml(codes)}  # inferred; write [] if they are answers")
    elif common := [code for code, rows in column.suspicious_codes.items() if enough(rows)]:
        lines.append(f"# missing = {_toml(common)}  # if these mean no answer")
    return lines


def _toml(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too, but for the delete character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
