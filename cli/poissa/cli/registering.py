"""The last step of `train` and `update`, which an outage of the registry only puts off."""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from poissa.cli.console import jsonable, print_json, results, say, warn
from poissa.model import Model
from poissa.registry import Registration, Registry, RunRecord, UnavailableError
from poissa.registry.kept import KeptResult


def kept_result(frame: pd.DataFrame, *settings: object) -> KeptResult:
    """Where a result waits: under a name that only the same table and settings lead to."""
    levels = [list(getattr(dtype, "categories", ())) for dtype in frame.dtypes]
    described = repr((version("poissa"), settings, list(frame.columns), levels, frame.attrs))
    digest = hashlib.sha256(described.encode())
    digest.update(pd.util.hash_pandas_object(frame).to_numpy().tobytes())
    return KeptResult(Path.cwd() / f"poissa-unregistered-{digest.hexdigest()[:16]}")


@dataclass(frozen=True)
class Destination:
    """Where a command's model goes."""

    registry: Registry
    name: str
    promote: bool = False
    force: bool = False
    kept: KeptResult | None = None

    def register(self, model: Model, record: RunRecord, summary: dict[str, Any]) -> Registration:
        """`summary` is what the command would print, and is kept too if the registry fails."""
        try:
            return self.registry.register(
                model, record, name=self.name, promote=self.promote, force=self.force
            )
        except UnavailableError as error:
            if self.kept is None:
                raise
            try:
                if not self.kept.exists:
                    self.kept.save(model, record, jsonable(summary))
            except OSError:
                raise UnavailableError(
                    f"{error}. The result could not be kept in {self.kept.folder.parent}"
                ) from None
            raise UnavailableError(
                f"{error}. The result is kept in {self.kept.folder}; the same command, from the "
                "same folder, will register it without fitting again"
            ) from None

    def resume(self, as_json: bool) -> bool:
        """Register and print the result of an earlier attempt, if one is waiting."""
        if not (self.kept and self.kept.exists):
            return False
        say(f"Registering the result that was kept in {self.kept.folder}.")
        model, record, summary = self.kept.load()
        registered = self.register(model, record, summary)
        self.kept.discard()
        print_registration(registered, summary, as_json)
        return True


def print_registration(registered: Registration, summary: dict[str, Any], as_json: bool) -> None:
    if registered.not_promoted:
        warn(f"not promoted: {'; '.join(registered.not_promoted)}. See `poissa promote --help`")
    report = f"{registered.files}/report.html"
    if as_json:
        identity = {key: getattr(registered, key) for key in ("name", "version", "alias")}
        print_json({**identity, **summary, "report": report})
        return
    results.print(
        f"Registered {registered.name} version {registered.version} as {registered.alias}.\n"
        f"Report: {report}",
        soft_wrap=True,
    )
