"""Poisson regressions with a Gaussian prior, one for each class of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from poissa.model.arrays import Array, row_dots
from poissa.reprs import brief_repr

_LARGEST_LOG_RATE = 100.0
_LEAPFROG_STEPS = 3
_NEWTON_STEPS = 30


@brief_repr
@dataclass(frozen=True)
class PoissonData:
    """y ~ Poisson(exp(offset + x β)). The first column of x is 1."""

    y: Array  # (n,)
    x: Array  # (n, p)
    offset: Array  # (n,)

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array) -> "PoissonData":
        return PoissonData(self.y[rows], self.x.take(rows, axis=0), self.offset[rows])

    def log_rates(self, coefficients: Array) -> Array:
        """(K, n) for coefficients (K, p)."""
        f = coefficients @ self._columns
        f += self.offset
        return np.asarray(np.minimum(f, _LARGEST_LOG_RATE, out=f))

    def log_kernels(self, coefficients: Array) -> Array:
        """(K, n) log likelihoods without their constant, -log y!."""
        f = self.log_rates(coefficients)
        rate = np.exp(f)
        f *= self.y
        f -= rate
        return f

    @cached_property
    def log_constant(self) -> float:
        return -float(gammaln(self.y + 1).sum())

    @cached_property
    def _columns(self) -> Array:
        return np.ascontiguousarray(self.x.T)


@dataclass(frozen=True)
class Normal:
    """Independent Gaussian coefficients."""

    mean: Array  # (p,)
    sd: Array  # (p,)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return np.asarray(self.mean + self.sd * rng.standard_normal((count, len(self.mean))))

    def log_kernel(self, coefficients: Array) -> Array:
        standard = (coefficients - self.mean) / self.sd
        return -0.5 * row_dots(standard, standard)


class ClassRegressions:
    """The posterior of every class's coefficients, given labels 0 .. K - 1 that are all in use."""

    def __init__(self, counts: PoissonData, labels: Array, prior: Normal) -> None:
        self._prior, self._sizes = prior, np.bincount(labels)
        self._rows = counts.take(np.argsort(labels.astype(np.uint16), kind="stable"))
        ends = np.cumsum(self._sizes)
        self._starts = ends - self._sizes
        self._spans = list(map(slice, self._starts.tolist(), ends.tolist()))
        self._blocks = [self._rows.x[span] for span in self._spans]
        self._precision = prior.sd**-2

    def modes(self) -> Array:
        """(K, p) by iteratively reweighted least squares, from the counts themselves."""
        rows, prior = self._rows, self._prior
        f = np.log(rows.y + 0.5)
        for _ in range(_NEWTON_STEPS):
            rate = np.exp(f)
            pull = self._sums(rate * (f - rows.offset) + rows.y - rate)
            pull += self._precision * prior.mean
            coefficients = np.linalg.solve(self._curvatures(rate), pull[..., None])[..., 0]
            f += np.clip(self._log_rates(coefficients) - f, -3, 3)
        return np.asarray(coefficients)

    def step(self, coefficients: Array, rng: np.random.Generator) -> Array:
        """One Hamiltonian Monte Carlo transition for each class (Neal 2011, section 5.3)."""
        count = len(coefficients)
        stride = rng.uniform(0.2, 0.7, (count, 1))
        momentum = rng.standard_normal(coefficients.shape)
        log_density, gradient = self._log_posterior(coefficients)
        energy, position = 0.5 * row_dots(momentum, momentum) - log_density, coefficients
        for leap in range(_LEAPFROG_STEPS):
            momentum += (stride if leap else stride / 2) * self._whitened(gradient)
            position = position + stride * (momentum[:, None] @ self._whitening)[:, 0]
            log_density, gradient = self._log_posterior(position)
        momentum += stride / 2 * self._whitened(gradient)
        rise = 0.5 * row_dots(momentum, momentum) - log_density - energy
        return np.where((rise < rng.standard_exponential(count))[:, None], position, coefficients)

    @cached_property
    def _whitening(self) -> Array:
        """Rates are near their counts, so the counts give a metric that is free of β."""
        rates = self._rows.y + np.repeat(1 / self._sizes, self._sizes)
        return np.asarray(np.linalg.inv(np.linalg.cholesky(self._curvatures(rates))))

    def _whitened(self, gradient: Array) -> Array:
        return np.asarray((self._whitening @ gradient[..., None])[..., 0])

    def _log_posterior(self, coefficients: Array) -> tuple[Array, Array]:
        f, y = self._log_rates(coefficients), self._rows.y
        rate, away = np.exp(f), coefficients - self._prior.mean
        pull = self._precision * away
        value = np.add.reduceat(y * f - rate, self._starts) - 0.5 * row_dots(pull, away)
        return value, self._sums(y - rate) - pull

    def _log_rates(self, coefficients: Array) -> Array:
        f = np.concatenate(list(map(np.dot, self._blocks, coefficients))) + self._rows.offset
        return np.asarray(np.minimum(f, _LARGEST_LOG_RATE))

    def _sums(self, weights: Array) -> Array:
        return np.array([weights[s].dot(x) for s, x in zip(self._spans, self._blocks, strict=True)])

    def _curvatures(self, rates: Array) -> Array:
        scaled = self._rows.x * np.sqrt(rates)[:, None]
        products = np.array([scaled[span].T.dot(scaled[span]) for span in self._spans])
        return np.asarray(products + np.diag(self._precision))


def parametric_draws(
    counts: PoissonData, prior: Normal, count: int, rng: np.random.Generator
) -> Array:
    """(count, p) posterior draws when all rows share one β (Hartman and Dahl, section 2.2)."""
    regression = ClassRegressions(counts, np.zeros(len(counts), dtype=int), prior)
    draws = [regression.modes()]
    for _ in range(count + count // 10):
        draws.append(regression.step(draws[-1], rng))
    return np.concatenate(draws[-count:])
