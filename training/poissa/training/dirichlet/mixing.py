"""Whether the chains agree, judged on figures that do not depend on how classes are numbered."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from poissa.model.arrays import Array

MAX_R_HAT = 1.1
MIN_EFFECTIVE_DRAWS = 40


@dataclass(frozen=True)
class Mixing:
    r_hat: dict[str, float]
    effective_draws: dict[str, float]

    @classmethod
    def of(cls, traces: dict[str, Array]) -> "Mixing":
        """Each trace is (chains, sweeps)."""
        found = {name: _r_hat_and_size(trace) for name, trace in traces.items()}
        return cls(*({name: pair[at] for name, pair in found.items()} for at in (0, 1)))

    @property
    def problem(self) -> str | None:
        """Why the run cannot be trusted, if it cannot."""
        for name, r_hat in sorted(self.r_hat.items(), key=lambda item: -item[1]):
            size = self.effective_draws[name]
            if not (r_hat <= MAX_R_HAT and size >= MIN_EFFECTIVE_DRAWS):
                return (
                    f"the chains have not mixed: {name} has R-hat {r_hat:.2f} (at most {MAX_R_HAT})"
                    f" and {size:.0f} effective draws (at least {MIN_EFFECTIVE_DRAWS}); "
                    "use fewer predictors, or raise sweeps under [fitting.dp]"
                )
        return None


def _r_hat_and_size(trace: Array) -> tuple[float, float]:
    """Rank-normalised split R-hat and bulk effective sample size (Vehtari et al. 2021)."""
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
