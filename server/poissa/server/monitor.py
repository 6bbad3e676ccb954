"""Drift and calibration counts, released only for whole blocks of records.

Two scrapes then never differ by one person. Each worker holds back its own remainder for each
model version, and drops it when the version is unloaded.
"""

import threading
from collections.abc import Iterator

import numpy as np

from poissa.model import Forecasts, Model, Request
from poissa.model.answers import Answers
from poissa.model.arrays import Array, blocks
from poissa.model.drift import Bins
from poissa.model.log_score import log_score
from poissa.model.questionnaire import Flag
from poissa.server.metrics import MEAN_DAYS_BUCKETS, Sample, Tally

BLOCK_RECORDS = 50
REASONS = (
    *(flag.name for flag in Flag if flag >= Flag.NOT_A_NUMBER),
    *("UNKNOWN_QUESTION", "REPEATED_QUESTION", "BAD_EXPOSURE", "NOT_AN_ANSWER"),
    *("BAD_HISTORY", "TOO_MANY_SPELLS", "SPELLS_NOT_TAKEN"),
)
_CODES = {reason: code for code, reason in enumerate(REASONS, 1)}  # 0: not refused
_DECILES = np.linspace(0, 1, 11)


class Monitor:
    def __init__(self, model: Model, name: str, version: int, tally: Tally) -> None:
        self._model, self._labels, self._tally = model, (name, str(version)), tally
        self._has_days = not model.questionnaire.response.any_only
        self._answered, self._observed, self._seen = Blocks(), Blocks(), Blocks()

    def watch(self, forecasts: Forecasts, observed_days: Array | None = None) -> None:
        """`observed_days` has an entry for each record, NaN where it is not known.

        A record with an outcome was counted for drift when it was first forecast.
        """
        answers = forecasts.answers
        new: Array | slice = slice(None)
        answered = answers.accepted if answers.problems else new
        if observed_days is not None:
            new = np.isnan(observed_days)
            answered = answers.accepted & new
            known = np.flatnonzero(answers.accepted & ~new)
            for part in blocks(len(known), 1024):
                rows = known[part]
                if forecasts.pmf is None:
                    pmf = pmf_of(self._model, answers.take(rows))
                else:
                    pmf = forecasts.pmf[rows]
                if block := self._observed.add(outcome_scores(pmf, observed_days[rows])):
                    self._tally.add(list(self._calibration_samples(*block)))
        # Refused records count too, or a feed with a new coding would never show here.
        reasons = np.zeros(len(answers), np.int8)
        if answers.problems:
            reasons[list(answers.problems)] = [_CODES[p.reason] for p in answers.problems.values()]
        if block := self._seen.add(answers.flags[new], reasons[new]):
            self._tally.add(list(self._range_samples(*block)))
        if block := self._answered.add(answers.codes[answered], forecasts.level[answered]):
            self._tally.add(list(self._drift_samples(*block)))

    def starting_samples(self) -> list[Sample]:
        """Training figures, and each counter at zero so that its first block shows as a rise."""
        model, labels = self._model, self._labels
        nothing = np.zeros((0, len(model.questionnaire.questions)))
        samples = [
            *self._range_samples(nothing, np.zeros(0, np.int8)),
            *self._drift_samples(nothing, np.zeros(0)),
            *self._calibration_samples(np.zeros((0, 5 + 10))),
        ]
        if model.drift:
            for name, bins in zip(model.questionnaire.names, model.drift.questions, strict=True):
                samples += _by_bin(("answers_training_share", *labels, name), bins.shares)
                samples.append(
                    (("answers_missing_training_share", *labels, name), bins.missing_share)
                )
            samples += _by_bin(("forecasts_training_share", *labels), model.drift.forecast.shares)
        return samples

    def _range_samples(self, flags: Array, reasons: Array) -> Iterator[Sample]:
        yield ("checked_records", *self._labels), len(flags)
        refused = np.bincount(reasons, minlength=len(_CODES) + 1).tolist()
        for reason, code in _CODES.items():
            yield ("refused_records", *self._labels, reason), refused[code]
        counts = np.count_nonzero(flags >= Flag.CLAMPED, axis=0).tolist()
        for name, count in zip(self._model.questionnaire.names, counts, strict=True):
            yield ("answers_out_of_range", *self._labels, name), count

    def _drift_samples(self, codes: Array, levels: Array) -> Iterator[Sample]:
        model, labels = self._model, self._labels
        names = model.questionnaire.names
        yield ("monitored_records", *labels), len(codes)
        for name, count in zip(names, np.isnan(codes).sum(axis=0).tolist(), strict=True):
            yield ("answers_missing", *labels, name), count
        if model.drift:
            for name, bins, column in zip(names, model.drift.questions, codes.T, strict=True):
                yield from _counted(("answers", *labels, name), bins, column)
            yield from _counted(("forecasts", *labels), model.drift.forecast, levels)
        if self._has_days:
            key = ("forecast_mean", *labels)
            yield from _by_bin(key, np.bincount(np.searchsorted(MEAN_DAYS_BUCKETS, levels)))
            yield (*key, "sum"), float(levels.sum())

    def _calibration_samples(self, scores: Array) -> Iterator[Sample]:
        labels = self._labels
        loss, had_any, p_any, days, expected_days, *pit = scores.sum(axis=0).tolist()
        yield ("observed_records", *labels), len(scores)
        yield ("observed_log_loss", *labels), loss
        yield ("observed_outcome", *labels, "any"), had_any
        yield ("expected_outcome", *labels, "any"), p_any
        if self._has_days:
            yield ("observed_outcome", *labels, "days"), days
            yield ("expected_outcome", *labels, "days"), expected_days
        yield from _by_bin(("observed_pit", *labels), np.array(pit))


def pmf_of(model: Model, answers: Answers) -> Array:
    pmf = model.forecast(answers, Request((), (), pmf=True)).pmf
    assert pmf is not None
    return pmf


def outcome_scores(pmf: Array, days: Array) -> Array:
    """(n, 15) log loss; observed and expected any, then days; the share in each PIT decile."""
    # Days past a record's exposure count as that many: one such slip would set off the alert.
    last_possible = pmf.shape[1] - 1 - (pmf[:, ::-1] > 0).argmax(axis=1)
    days = np.minimum(days, last_possible).astype(np.intp)
    log_mass = log_score(pmf, days)
    mass = np.exp(log_mass)
    below = np.minimum(pmf.sum(axis=1, where=np.arange(pmf.shape[1]) < days[:, None]), 1 - mass)
    # The non-randomised PIT of Czado, Gneiting and Held (2009): uniform when calibrated.
    pit = np.diff(np.clip((_DECILES - below[:, None]) / mass[:, None], 0, 1))
    expected_days = pmf @ np.arange(pmf.shape[1])
    loss = np.maximum(-log_mass, 0)
    return np.column_stack([loss, days > 0, pmf[:, 1:].sum(axis=1), days, expected_days, pit])


class Blocks:
    """Buffers records' figures and releases them in whole blocks, so that none shows alone."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._held: list[tuple[Array, ...]] = []
        self._count = 0

    def add(self, *arrays: Array) -> list[Array] | None:
        if not len(arrays[0]):
            return None
        with self._lock:
            self._held.append(arrays)
            self._count += len(arrays[0])
            whole = self._count - self._count % BLOCK_RECORDS
            if not whole:
                return None
            joined = [np.concatenate(parts) for parts in zip(*self._held, strict=True)]
            self._held = [tuple(array[whole:].copy() for array in joined)]
            self._count -= whole
        return [array[:whole] for array in joined]


def _counted(key: tuple[str, ...], bins: Bins, values: Array) -> list[Sample]:
    return _by_bin(key, bins.count(values)[:-1])


def _by_bin(key: tuple[str, ...], amounts: Array) -> list[Sample]:
    return [((*key, str(bucket)), amount) for bucket, amount in enumerate(amounts.tolist())]
