"""Runs a how-to page as its reader would, in the current folder.

A fenced block with `title="NAME"` is saved as that file, a `python` block is executed, and each
line of an `sh` block is a `poissa` command. Blocks of any other kind only illustrate.
"""

import re
import shlex
from pathlib import Path

from typer.testing import CliRunner

from poissa.cli.main import app

PAGES = Path(__file__).parents[1] / "docs" / "how-to"
_BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def run_how_to(page: str, section: str | None = None) -> list[str]:
    """The standard output of each command on the page, or under one of its `##` headings."""
    text = (PAGES / page).read_text(encoding="utf-8")
    if section:
        text = text.split(f"\n## {section}\n")[1].split("\n## ")[0]
    blocks = _BLOCK.findall(text)
    assert blocks, f"{page} has nothing to run"
    outputs, names = [], {}
    for language, title, body in blocks:
        if title:
            Path(title).write_text(body, encoding="utf-8")
        elif language == "python":
            exec(body, names)
        elif language == "sh":
            lines = (
                shlex.split(line, comments=True) for line in body.replace("\\\n", "").split("\n")
            )
            outputs += [_run(words) for words in lines if words]
    return outputs


def _run(words: list[str]) -> str:
    assert words[0] == "poissa", words
    result = CliRunner().invoke(app, words[1:], catch_exceptions=False)
    assert result.exit_code == 0, f"{shlex.join(words)}\n{result.output}"
    return result.stdout
