"""What callers hand to the registry, and what they get back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple


@dataclass(frozen=True)
class Candidate:
    """One model that training tried. It becomes a child run."""

    name: str
    status: str = "ok"  # anything else marks the run as failed
    metrics: Mapping[str, float | None] = field(default_factory=dict)


@dataclass(frozen=True)
class RunRecord:
    """What is logged about a training run. None of it may describe one person."""

    parameters: Mapping[str, object] = field(default_factory=dict)
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    fingerprint: str = ""  # a digest of the whole training table
    candidates: Sequence[Candidate] = ()
    report_folder: Path | None = None


@dataclass(frozen=True)
class Registration:
    name: str
    version: int
    alias: str
    run_id: str
    files: str  # where the report's files are: a path on this machine, or an address
    not_promoted: tuple[str, ...] = ()  # why it is not champion, if asked or if there is none


@dataclass(frozen=True)
class Promotion:
    name: str
    version: int  # the champion now
    previous: int | None
    breaking_changes: tuple[str, ...] = ()  # accepted by force, or by rolling back


class VersionFile(NamedTuple):
    """Where a version's model file is, and what the version's tags say of it."""

    version: int
    run_id: str
    artifact_uri: str
    sha256: str | None
    fingerprint: str


@dataclass(frozen=True)
class VersionInfo:
    version: int
    aliases: tuple[str, ...]
    created: datetime
    model: str  # family/structure
    cv_mlpd: float | None
    rows: int | None
    fingerprint: str
    run_id: str
    parent: str = ""  # the URI of the version that it is an update of
