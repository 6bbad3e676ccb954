import io
import json
import os
import signal
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest
from rich.table import Table

from poissa.cli import console, versions
from poissa.cli.main import COMMANDS, main
from poissa.errors import InputError


def run(*arguments):
    with pytest.raises(SystemExit) as ended:
        main(arguments)
    return ended.value.code


def test_help_lists_every_command_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "poissa", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert all(command.__name__ in done.stdout for command in COMMANDS)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "mlflow", "grpc", "poissa.model", "poissa.training"}


def test_version(capsys):
    assert run("--version") == 0
    assert capsys.readouterr().out == f"poissa {version('poissa')}\n"


def test_a_wrong_option_is_a_usage_error(capsys):
    assert run("promote", "latest") == 2
    assert "Usage: poissa promote" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("error", "code", "line"),
    [
        (InputError("row 3, [bold]age: wrong"), 1, "error: row 3, [bold]age: wrong\n"),
        (PermissionError(13, "MARKER", "a.csv"), 1, "error: a.csv: Permission denied\n"),
        (OSError("MARKER"), 1, "error: OSError\n"),
        (MemoryError("MARKER"), 1, "error: out of memory\n"),
        (KeyboardInterrupt(), 130, "error: interrupted\n"),
        (KeyError("MARKER"), 70, "error: unexpected KeyError at poissa.cli.versions:"),
    ],
)
def test_a_failure_ends_in_one_line(error, code, line, monkeypatch, capsys):
    def fail():
        raise error

    monkeypatch.setattr(versions, "Registry", fail)
    assert run("models") == code
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert err.startswith(line)
    assert "MARKER" not in err


def test_termination_unwinds_as_an_interrupt_does(monkeypatch, capsys):
    before = signal.getsignal(signal.SIGTERM)
    monkeypatch.setattr(versions, "Registry", lambda: os.kill(os.getpid(), signal.SIGTERM))
    assert run("models") == 143
    assert capsys.readouterr().err == "error: terminated\n"
    assert signal.getsignal(signal.SIGTERM) == before


def test_text_is_never_markup_or_escape_codes(capsys):
    text = "[red]:smile:[/x]\x1b]0;title\x07"
    table = Table(text, title=text, width=70)
    table.add_row(text)
    console.results.print(table)
    console.say(text)
    out, err = capsys.readouterr()
    shown = r"[red]:smile:[/x]\x1b]0;title\x07"
    assert (out.count(shown), err) == (3, shown + "\n")


def test_a_redirected_stream_is_utf8_whatever_its_code_page(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(file := io.BytesIO(), "cp1252"))
    monkeypatch.setattr(versions.Registry, "rollback", lambda *_, **__: console.results.print("≥"))
    monkeypatch.setattr(versions, "_report", id)
    assert run("rollback") == 0
    assert file.getvalue().decode() == "≥\n"


def test_json_is_strict(capsys):
    console.print_json({"a": (float("nan"), np.float32("inf"), np.int64(2)), "b": np.ones(1)})
    assert json.loads(capsys.readouterr().out) == {"a": [None, None, 2], "b": [1.0]}
