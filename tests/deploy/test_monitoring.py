"""The rules, the dashboard and the runbook agree with the server and with each other."""

import re

import pytest

from benchmarks.drift_alert import dashboard_queries, rules
from poissa.server.metrics import DEFINITIONS, families
from tests.deploy.containers import ROOT

RULES = rules()
ALERTS = [rule["alert"] for rule in RULES if "alert" in rule]
_LABEL_LISTS = r"\b(?:by|without|on|ignoring|group_left)\s*\(([^)]*)\)"
_OPERATORS = {"and", "or", "unless", "offset", "group_left"}


def exported():
    """Each series name that a scrape can give, with its labels."""
    samples = [
        ((name, *definition.labels, *(["0"] if definition.buckets else [])), 1)
        for name, definition in DEFINITIONS.items()
    ]
    series = {s.name: set(s.labels) for family in families(samples) for s in family.samples}
    return {name: labels | {"job", "instance"} for name, labels in (series | {"up": set()}).items()}


def labels_available(query, legend, known):
    """The labels of the metrics in a query. Fails if it names any other metric or label."""
    query = re.sub(r'"[^"]*"|\[[^]]*]', "", query)
    lists = re.findall(_LABEL_LISTS, query) + re.findall(r"\{([^}]*)}", query)
    labels = re.findall(r"\w+", " ".join(lists)) + re.findall(r"\{\{ ?(?:\$labels\.)?(\w+)", legend)
    query = re.sub(rf"{_LABEL_LISTS}|\{{[^}}]*}}", "", query)
    words = re.findall(r"\b([a-zA-Z_][\w:]*)\s*(\(?)", query)
    metrics = {word for word, called in words if not called} - _OPERATORS
    assert metrics and not metrics - known.keys(), "unknown metric"
    available = set().union(*(known[metric] for metric in metrics))
    assert not set(labels) - available, "unknown label"
    return available


def test_rules_and_dashboard_use_only_metrics_and_labels_that_exist():
    known = exported()
    for rule in RULES:
        summary = rule.get("annotations", {}).get("summary", "")
        labels = labels_available(rule["expr"], summary, known)
        if "record" in rule:
            known[rule["record"]] = labels
    assert dashboard_queries()
    for query, legend in dashboard_queries():
        labels_available(query, legend, known)


@pytest.mark.parametrize(
    ("query", "legend"),
    [
        ("rate(poissa_calls[5m])", ""),
        ("poissa_workers / process_open_fds", ""),
        ("sum by (status) (poissa_calls_total)", ""),
        ('poissa_calls_total{status="OK"}', ""),
        ("poissa_calls_total", "{{question}}"),
    ],
)
def test_a_wrong_name_is_noticed(query, legend):
    with pytest.raises(AssertionError, match="unknown"):
        labels_available(query, legend, exported())


def test_the_runbook_has_an_entry_for_each_alert_and_no_other():
    runbook = (ROOT / "docs/runbook.md").read_text()
    assert sorted(re.findall(r"^### (Poissa\w+)$", runbook, re.MULTILINE)) == sorted(ALERTS)


def test_each_alert_fires_in_some_rule_test():
    cases = "".join(file.read_text() for file in ROOT.glob("tests/deploy/*.test.yml"))
    assert set(re.findall(r'alertname="(\w+)"', cases)) == set(ALERTS)
