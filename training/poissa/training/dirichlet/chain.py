"""One Markov chain over the classes, their coefficients, the mass and the centre of G0."""

import math
from dataclasses import dataclass

import numpy as np

from poissa.model.arrays import Array
from poissa.reprs import brief_repr
from poissa.training.dirichlet.measure import Measure
from poissa.training.dirichlet.regression import ClassRegressions, Normal, PoissonData

MASS_SHAPE, MASS_RATE = 2.0, 2.0  # the Gamma prior of a learned mass
_AUXILIARY_CLASSES = 3
_SEQUENTIAL_ROWS = 16  # chosen at random in each sweep; the blocked update moves all rows
_SPLIT_MERGE_MOVES = 2


@dataclass(frozen=True)
class DirichletPrior:
    """β ~ G, G ~ DP(mass, G0), G0 = `base`."""

    base: Normal
    centre_sd: Array | None = None  # (p,) if given, G0's mean is unknown, with this sd about it
    mass: float | None = None  # None: learned

    @property
    def marginal(self) -> Normal:
        """The prior of any one row's coefficients."""
        if self.centre_sd is None:
            return self.base
        return Normal(self.base.mean, np.hypot(self.base.sd, self.centre_sd))


@brief_repr
@dataclass(frozen=True)
class Draw:
    labels: Array  # (n,) 0 .. K - 1, all in use
    coefficients: Array  # (K, p)
    mass: float
    base: Normal


class Chain:
    def __init__(
        self, counts: PoissonData, prior: DirichletPrior, labels: Array, rng: np.random.Generator
    ) -> None:
        self._counts, self._prior, self._rng = counts, prior, rng
        self._mass, self._base = prior.mass or MASS_SHAPE / MASS_RATE, prior.base
        self.labels = np.unique(labels, return_inverse=True)[1]
        self.coefficients = ClassRegressions(counts, self.labels, prior.marginal).modes()
        self.log_likelihood = math.nan

    @property
    def draw(self) -> Draw:
        return Draw(self.labels.astype(np.uint16), self.coefficients, self._mass, self._base)

    def sweep(self) -> None:
        self.update_prior()
        self.reassign_together()
        count = len(self._counts)
        self.reassign_in_turn(self._rng.choice(count, min(count, _SEQUENTIAL_ROWS), replace=False))
        self.update_coefficients()

    def update_coefficients(self) -> None:
        regressions = ClassRegressions(self._counts, self.labels, self._base)
        self.coefficients = regressions.step(self.coefficients, self._rng)

    def update_prior(self) -> None:
        prior, rng, classes, n = self._prior, self._rng, len(self.coefficients), len(self._counts)
        if prior.mass is None:
            # Escobar and West (1995), eq. 13-14.
            rate = MASS_RATE - math.log(rng.beta(self._mass + 1, n))
            odds = (MASS_SHAPE + classes - 1) / (n * rate)
            self._mass = rng.gamma(MASS_SHAPE + classes - (rng.random() * (1 + odds) > odds)) / rate
        if prior.centre_sd is not None:
            within, between = prior.base.sd**-2, prior.centre_sd**-2
            precision = between + classes * within
            mean = (between * prior.base.mean + within * self.coefficients.sum(axis=0)) / precision
            self._base = Normal(Normal(mean, precision**-0.5).draw(1, rng)[0], prior.base.sd)

    def reassign_together(self, moves: int = _SPLIT_MERGE_MOVES) -> None:
        """Blocked Gibbs (Ishwaran and James 2001), with split-merge moves on the way."""
        sizes = np.bincount(self.labels)
        measure = Measure(self._counts, sizes, self.coefficients, self._mass, self._base, self._rng)
        for _ in range(moves):
            measure.split_or_merge()
        self.log_likelihood = measure.log_likelihood
        self._keep_occupied(measure.draw_labels(), measure.atoms)

    def reassign_in_turn(self, rows: Array) -> None:
        """Neal (2000), algorithm 8. Every row's auxiliary classes are drawn beforehand."""
        extra, known = _AUXILIARY_CLASSES, len(self.coefficients)
        atoms = np.concatenate([self.coefficients, self._base.draw(extra * len(rows), self._rng)])
        # The largest of log weight + Gumbel noise is a draw in proportion to the weights.
        scores = self._counts.take(rows).log_kernels(atoms).T
        scores -= np.log(self._rng.standard_exponential(scores.shape))
        labels, fresh = self.labels.copy(), math.log(self._mass / extra)
        sizes = dict(enumerate(np.bincount(labels).tolist()))
        for turn, (row, score) in enumerate(zip(rows.tolist(), scores.tolist(), strict=True)):
            current, auxiliary = (
                int(labels[row]),
                [known + extra * turn + index for index in range(extra)],
            )
            sizes[current] -= 1
            if not sizes[current]:
                del sizes[current]
                auxiliary[0] = current
            options = [(score[index] + math.log(size), index) for index, size in sizes.items()]
            labels[row] = chosen = max(
                options + [(score[index] + fresh, index) for index in auxiliary]
            )[1]
            sizes[chosen] = sizes.get(chosen, 0) + 1
        self._keep_occupied(labels, atoms)

    def _keep_occupied(self, labels: Array, atoms: Array) -> None:
        occupied = np.bincount(labels, minlength=len(atoms)) > 0
        self.labels, self.coefficients = (occupied.cumsum() - 1).take(labels), atoms[occupied]
