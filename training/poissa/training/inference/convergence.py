"""How well a sampler's chains agree on one figure."""

import numpy as np
from scipy.special import ndtri

from poissa.model.arrays import Array


def r_hat_and_size(trace: Array) -> tuple[float, float]:
    """Rank-normalised split R-hat and bulk effective sample size (Vehtari et al. 2021).

    `trace` is (chains, draws).
    """
    from scipy.stats import rankdata  # slow to import, and seldom needed

    length = trace.shape[1] // 2
    halves = np.concatenate([trace[:, :length], trace[:, -length:]])
    if halves.min() == halves.max():
        return 1.0, float(halves.size)
    scores = ndtri((rankdata(halves).reshape(halves.shape) - 3 / 8) / (halves.size + 1 / 4))
    means = scores.mean(axis=1, keepdims=True)
    power = np.abs(np.fft.rfft(scores - means, 2 * length)) ** 2
    covariance = np.fft.irfft(power.mean(axis=0))[:length] / length
    within, total = covariance[0] * length / (length - 1), covariance[0] + means.var(ddof=1)
    correlation = 1 - (within - covariance) / total
    # Geyer's initial monotone sequence.
    pairs = np.minimum.accumulate(correlation[:-1:2] + correlation[1::2])
    time = max(2 * pairs[pairs > 0].sum() - 1, 1)
    return float(np.sqrt(total / max(within, 1e-12))), float(halves.size / time)
