"""Every metric's definition, the workers' running counts, and their sum for Prometheus."""

import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, TypeAlias

import psutil
from prometheus_client.metrics_core import Metric

Key: TypeAlias = tuple[str, ...]  # a metric's name, then its label values
Sample: TypeAlias = tuple[Key, float]

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
MEAN_DAYS_BUCKETS = (0.5, 1.0, 2.0, 3.0, 5.0, 7.0, 10.0, 15.0, 30.0, 60.0)


@dataclass(frozen=True)
class Definition:
    kind: Literal["counter", "gauge", "histogram"]
    help: str
    labels: tuple[str, ...] = ()
    buckets: tuple[float, ...] = ()
    current_only: bool = False  # forgotten when its version stops being the current one


def _of_model(kind: Literal["counter", "gauge"], help: str, *labels: str) -> Definition:
    return Definition(kind, help, ("model", *labels))


def _of_traffic(kind: Literal["counter", "gauge"], help: str, *labels: str) -> Definition:
    return Definition(kind, help, ("model", "version", *labels), current_only=True)


def _of_outcomes(kind: Literal["counter", "gauge"], help: str, *labels: str) -> Definition:
    return Definition(kind, help, ("model", "version", *labels))


DEFINITIONS = {
    "calls": _of_model("counter", "Finished calls.", "method", "code"),
    "records": _of_model("counter", "Records answered or refused.", "method", "outcome"),
    "request_duration_seconds": Definition(
        "histogram", "From a request's arrival to its reply.", ("method",), _SECONDS
    ),
    "open_streams": Definition("gauge", "Streaming calls in progress."),
    "queued_records": Definition("gauge", "Records of unary calls that await their reply."),
    "held_bytes": Definition("gauge", "The part of the memory budget that calls hold."),
    "workers": Definition("gauge", "Worker processes that are listening."),
    "worker_restarts": Definition("counter", "Workers started in place of dead ones."),
    "resident_memory_bytes": Definition("gauge", "Memory of the supervisor and its workers."),
    "cpu_seconds": Definition("counter", "CPU time of the supervisor and its workers."),
    "security_file_errors": Definition("gauge", "Workers that found a broken TLS or callers file."),
    "certificate_expiry_timestamp_seconds": Definition("gauge", "When the TLS certificate ends."),
    "audit_failures": Definition("counter", "Audit entries that could not be written."),
    "model_version": _of_model("gauge", "The version being served; 0 before there is one."),
    "challenger_version": _of_model("gauge", "The version scored in shadow; 0 if there is none."),
    "model_stale": _of_model("gauge", "1 while the served version may not be the wanted one."),
    "registry_up": _of_model("gauge", "1 if the registry answered the latest poll."),
    "model_cache_error": _of_model("gauge", "1 if the served version could not be cached."),
    "model_load_failures": _of_model("counter", "Polls that could not get or load the model."),
    # The rest advance only in blocks of records; see monitor.py.
    "monitored_records": _of_traffic("counter", "Answered records in the drift metrics."),
    "answers": _of_traffic("counter", "Answers by training bin.", "question", "bin"),
    "answers_training_share": _of_traffic("gauge", "Their share in training.", "question", "bin"),
    "answers_missing": _of_traffic("counter", "Unanswered questions.", "question"),
    "answers_missing_training_share": _of_traffic("gauge", "Their share in training.", "question"),
    "checked_records": _of_traffic("counter", "Records, answered or not, checked for range."),
    "answers_out_of_range": _of_traffic("counter", "Clamped or unusable answers.", "question"),
    "refused_records": _of_traffic("counter", "Checked records that were refused.", "reason"),
    "forecasts": _of_traffic("counter", "Forecasts by training bin.", "bin"),
    "forecasts_training_share": _of_traffic("gauge", "Their share in training.", "bin"),
    "forecast_mean": Definition(
        "histogram",
        "Forecast mean days.",
        ("model", "version"),
        MEAN_DAYS_BUCKETS,
        current_only=True,
    ),
    "observed_records": _of_outcomes("counter", "Records that came with their observed days."),
    "observed_log_loss": _of_outcomes("counter", "Minus the log probability of those days."),
    "validation_log_loss": _of_outcomes("gauge", "The same, per record, in cross-validation."),
    "observed_outcome": _of_outcomes("counter", "What happened to those records.", "outcome"),
    "expected_outcome": _of_outcomes("counter", "What was forecast for them.", "outcome"),
    "observed_pit": _of_outcomes("counter", "Where the days fell in their forecasts.", "decile"),
    "shadow_records": _of_outcomes(
        "counter", "Those that the challenger scored too.", "challenger"
    ),
    "shadow_log_score_gain": _of_outcomes("gauge", "The sum of its gains on them.", "challenger"),
    "shadow_squared_gain": _of_outcomes("counter", "The sum of their squares.", "challenger"),
}


class Tally:
    """Thread-safe counters. A reader sees all the samples of one `add`, or none."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts: defaultdict[Key, float] = defaultdict(float)

    def add(self, samples: Iterable[Sample]) -> None:
        with self._lock:
            for key, amount in samples:
                self._counts[key] += amount

    def take(self) -> list[Sample]:
        with self._lock:
            counts, self._counts = self._counts, defaultdict(float)
        return list(counts.items())

    def snapshot(self, current: Mapping[str, int]) -> list[Sample]:
        """All counts, after forgetting the drift of any but each model's `current` version."""
        with self._lock:
            for key in list(self._counts):
                if DEFINITIONS[key[0]].current_only and int(key[2]) != current.get(key[1]):
                    del self._counts[key]
            return list(self._counts.items())


def memory_gauge() -> Sample:
    """Of this process."""
    return ("resident_memory_bytes",), psutil.Process().memory_info().rss


def duration(method: str, seconds: float) -> list[Sample]:
    """One duration as histogram samples, whose last key is a bucket's position or "sum"."""
    key = ("request_duration_seconds", method)
    return [((*key, str(bisect_left(_SECONDS, seconds))), 1), ((*key, "sum"), seconds)]


def families(samples: Iterable[Sample]) -> Iterator[Metric]:
    """The samples as Prometheus metrics, those with the same key summed."""
    values: defaultdict[str, defaultdict[Key, float]] = defaultdict(lambda: defaultdict(float))
    for key, amount in samples:
        values[key[0]][key[1:]] += amount
    for name, definition in DEFINITIONS.items():
        metric = Metric(f"poissa_{name}", definition.help, definition.kind)
        if definition.buckets:
            _add_histograms(metric, definition, values[name])
        else:
            suffix = "_total" if definition.kind == "counter" else ""
            for key, value in sorted(values[name].items()):
                labels = dict(zip(definition.labels, key, strict=True))
                metric.add_sample(metric.name + suffix, labels, value)
        yield metric


def _add_histograms(metric: Metric, definition: Definition, values: dict[Key, float]) -> None:
    bounds = (*definition.buckets, float("inf"))
    for series in sorted({key[:-1] for key in values}):
        labels = dict(zip(definition.labels, series, strict=True))
        counts = list(
            accumulate(values.get((*series, str(bucket)), 0) for bucket in range(len(bounds)))
        )
        for bound, count in zip(bounds, counts, strict=True):
            metric.add_sample(
                f"{metric.name}_bucket", labels | {"le": str(bound).replace("inf", "+Inf")}, count
            )
        metric.add_sample(f"{metric.name}_count", labels, counts[-1])
        metric.add_sample(f"{metric.name}_sum", labels, values.get((*series, "sum"), 0))
