"""A batch's effects as protobuf bytes. Setting their fields one by one is far slower."""

from collections.abc import Sequence

import numpy as np

from poissa.model.arrays import Array
from poissa.v1 import absence_pb2 as pb

# In the order of the model's EFFECT_FIELDS, which is also that of their numbers on the wire.
_FIELDS = [
    f"{figure}{limit}"
    for figure in ("days", "any_absence_probability")
    for limit in ("", "_low", "_high")
]
_ANY = 3  # the position of the first that is not in days
_DOUBLE = np.dtype("<f8")


class EffectWriter:
    """Fills the numbers into a serialized Forecast that has an Effect for every question."""

    def __init__(self, names: Sequence[str], in_days: bool) -> None:
        self._first = 0 if in_days else _ANY
        zeros = dict.fromkeys(_FIELDS[self._first :], 0.0)
        effects = [pb.Effect(question=name, **zeros) for name in names]
        parts = [pb.Forecast(effects=[effect]).SerializeToString() for effect in effects]
        self._template = np.frombuffer(b"".join(parts), np.uint8)
        self._lengths = np.array([len(part) for part in parts], np.intp)
        # Each part ends with its numbers, each a tag of one byte and then a double.
        step = 1 + _DOUBLE.itemsize
        starts = self._lengths.cumsum()[:, None] + np.arange(-step * len(zeros), 0, step) + 1
        self._places = (starts[..., None] + np.arange(_DOUBLE.itemsize)).ravel()

    def write(self, effects: Array) -> list[bytes]:
        """For each row of (n, questions, 6) effects, a Forecast with those that are not NaN."""
        numbers = np.ascontiguousarray(effects[..., self._first :], _DOUBLE)
        filled = np.empty((len(effects), len(self._template)), np.uint8)
        filled[:] = self._template
        filled[:, self._places] = numbers.view(np.uint8).reshape(len(effects), len(self._places))
        written = [row.tobytes() for row in filled]
        lacking = np.isnan(effects[..., _ANY])
        for row in set(lacking.nonzero()[0].tolist()):
            written[row] = filled[row][~lacking[row].repeat(self._lengths)].tobytes()
        return written
