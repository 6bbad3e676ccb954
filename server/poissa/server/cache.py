"""The last good version of one model URI, kept on disk for a start without the registry."""

import hashlib
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from poissa.server.fetched_version import FetchedVersion
from poissa.server.logs import log


class Cache:
    def __init__(self, folder: Path, registry_location: str, uri: str) -> None:
        source = hashlib.sha256(f"{registry_location} {uri}".encode()).hexdigest()
        self._path = folder.absolute() / f"{source[:16]}.json"
        self.failed = False

    def read(self) -> FetchedVersion | None:
        """None if there is no file, or a damaged one."""
        try:
            return FetchedVersion.model_validate_json(self._path.read_bytes())
        except (OSError, ValueError):
            return None

    def write(self, file: FetchedVersion) -> None:
        try:
            self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with TemporaryDirectory(dir=self._path.parent) as folder:
                with (draft := Path(folder, "draft")).open("wb") as output:
                    output.write(file.model_dump_json().encode())
                    output.flush()
                    os.fsync(output.fileno())
                draft.replace(self._path)
            self.failed = False
        except OSError as error:
            self.failed = True
            log.error("cannot cache the model in %s: %s", self._path.parent, error.strerror)

    def empty(self) -> None:
        try:
            self._path.unlink(missing_ok=True)
        except OSError as error:
            if not self.failed:
                log.error("cannot remove %s: %s", self._path, error.strerror)
            self.failed = True
