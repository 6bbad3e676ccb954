"""Digests of a whole table, by which it can be recognised and from which no row can be read."""

import hashlib

import numpy as np
from pandas.util import hash_array

from poissa.model.answers import Answers
from poissa.model.arrays import Array
from poissa.training.data.dataset import Dataset


def fingerprint(
    names: tuple[str, ...], answers: Answers, y: Array, order: Array | slice = slice(None)
) -> str:
    """Of the questions' names and the rows, in their order."""
    digest = hashlib.sha256(repr(names).encode())
    for values in (y, answers.exposure, *answers.codes.T):
        ordered = values if values is None else values[order]
        digest.update((np.ascontiguousarray(ordered, dtype=float) + 0.0).data)  # -0.0 becomes 0.0
    return digest.hexdigest()


def unordered_fingerprint(names: tuple[str, ...], answers: Answers, y: Array) -> str:
    """The same, however the rows are sorted."""
    rows = np.zeros(len(y), dtype=np.uint64)
    for values in (y, answers.exposure, *answers.codes.T):
        if values is not None:
            rows = hash_array(rows + hash_array(values + 0.0))
    return fingerprint(names, answers, y, np.argsort(rows))


def table_fingerprint(data: Dataset) -> str:
    """What a model keeps of the table that it was trained on."""
    return unordered_fingerprint(data.questionnaire.names, data.answers, data.y)
