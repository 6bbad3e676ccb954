"""Safe defaults that can be read from the files, with no other program."""

import configparser
import json
import re
import tomllib

import yaml

from tests.deploy.containers import DEPLOY, ROOT

COMPOSE = yaml.safe_load((DEPLOY / "compose.yaml").read_text())


def test_compose_confines_each_service_and_publishes_only_on_loopback():
    for service in COMPOSE["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        assert service["read_only"] and service["cap_drop"] == ["ALL"]
        assert not {"network_mode", "privileged", "user"} & service.keys()


def test_the_container_that_reads_training_data_has_no_route_out():
    networks = COMPOSE["services"]["cli"]["networks"]
    assert [COMPOSE["networks"][name] for name in networks] == [{"internal": True}]


def test_grafana_has_no_default_password_and_reports_to_nobody():
    settings = configparser.ConfigParser()
    settings.read(DEPLOY / "grafana/grafana.ini")
    (secret,) = COMPOSE["services"]["grafana"]["secrets"]
    assert settings["security"]["admin_password"] == f"$__file{{/run/secrets/{secret}}}"
    assert not settings.getboolean("auth.anonymous", "enabled")
    for name in ("reporting_enabled", "check_for_updates", "check_for_plugin_updates"):
        assert not settings.getboolean("analytics", name)


def test_the_image_is_not_root_and_has_telemetry_off():
    last_stage = (DEPLOY / "Dockerfile").read_text().rpartition("\nFROM ")[2]
    assert re.search(r"^USER [1-9]\d*:", last_stage, re.MULTILINE)
    assert "MLFLOW_DISABLE_TELEMETRY=true" in last_stage


def test_the_build_context_is_what_the_package_needs():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    build = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["hatch"]["build"]
    needed = {"README.md", "pyproject.toml", "uv.lock", *build["targets"]["wheel"]["only-include"]}
    assert "*" in lines
    assert {line[1:] for line in lines if line.startswith("!")} == needed


def test_the_example_lock_file_names_no_download_address():
    packages = json.loads((ROOT / "examples/node/package-lock.json").read_text())["packages"]
    assert packages and not any("resolved" in package for package in packages.values())
