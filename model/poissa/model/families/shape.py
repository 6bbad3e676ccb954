"""The marginal distribution of days: a smooth curve, with heaps where many people have them."""

import numpy as np
from scipy.special import logsumexp

from poissa.model.arrays import Array
from poissa.model.privacy import MIN_PEOPLE, count_people, people_per_class


def learn_shape(y: Array, people: Array, lowest: int, highest: int) -> Array:
    """Probabilities of lowest .. highest days."""
    counts = np.bincount(y - lowest, minlength=highest - lowest + 1) + 0.01
    return counts / counts.sum()
