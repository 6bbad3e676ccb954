"""Digests of a whole table, by which it can be recognised and from which no row can be read."""

import hashlib

import numpy as np
import pandas as pd

from poissa.model.answers import Answers
from poissa.model.arrays import Array
from poissa.training.data.dataset import Dataset


def fingerprint(names: tuple[str, ...], answers: Answers, y: Array) -> str:
    """Of the questions' names and the rows, in their order."""
    digest = hashlib.sha256(repr(names).encode())
    for values in (y, answers.exposure, *answers.codes.T):
        digest.update((np.ascontiguousarray(values, dtype=float) + 0.0).data)  # -0.0 becomes 0.0
    return digest.hexdigest()


def unordered_fingerprint(names: tuple[str, ...], answers: Answers, y: Array) -> str:
    """The same, however the rows are sorted."""
    exposure = [] if answers.exposure is None else [answers.exposure]
    rows = pd.DataFrame(np.column_stack([y, *exposure, answers.codes]) + 0.0, copy=False)
    order = np.argsort(pd.util.hash_pandas_object(rows, index=False).to_numpy())
    return fingerprint(names, answers.take(order), y[order])


def table_fingerprint(data: Dataset) -> str:
    """What a model keeps of the table that it was trained on."""
    return unordered_fingerprint(data.questionnaire.names, data.answers, data.y)
