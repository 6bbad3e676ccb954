"""A fitted result that waits on disk for a registry that could not take it."""

import json
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from poissa.model import Model, ModelFileError, load_model, save_model
from poissa.registry.names import RegistryError
from poissa.registry.records import Candidate, RunRecord


@dataclass(frozen=True)
class KeptResult:
    """A folder for its owner alone, with what would have been registered, as JSON and pages."""

    folder: Path

    @property
    def exists(self) -> bool:
        return self.folder.is_dir()

    def save(self, model: Model, record: RunRecord, summary: dict[str, Any]) -> None:
        """The folder appears whole or not at all. `summary` is the caller's own, as JSON values."""
        with TemporaryDirectory(prefix=".poissa-", dir=self.folder.parent) as scratch:
            (draft := Path(scratch, "draft")).mkdir(mode=0o700)
            save_model(model, draft / "model.json")
            if record.report_folder:
                shutil.copytree(record.report_folder, draft / "report")
            run = {"record": asdict(replace(record, report_folder=None)), "summary": summary}
            # The registry, too, keeps a parameter as its text.
            (draft / "run.json").write_text(json.dumps(run, default=str), encoding="utf-8")
            draft.replace(self.folder)

    def load(self) -> tuple[Model, RunRecord, dict[str, Any]]:
        report = self.folder / "report"
        try:
            run = json.loads((self.folder / "run.json").read_bytes())
            fields = run["record"] | {
                "candidates": [Candidate(**each) for each in run["record"]["candidates"]],
                "report_folder": report if report.is_dir() else None,
            }
            return load_model(self.folder / "model.json"), RunRecord(**fields), run["summary"]
        except (ModelFileError, OSError, ValueError, LookupError, TypeError):
            raise RegistryError(f"{self.folder} is damaged; remove it to fit again") from None

    def discard(self) -> None:
        shutil.rmtree(self.folder)
