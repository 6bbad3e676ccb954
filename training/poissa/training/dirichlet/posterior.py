"""From a design to posterior draws: the prior, dispersed chains, and a run long enough to mix."""

from dataclasses import dataclass

import numpy as np

from poissa.errors import InputError
from poissa.model.arrays import Array
from poissa.training.data.design import Design
from poissa.training.dirichlet.chain import Chain, DirichletPrior, Draw
from poissa.training.dirichlet.mixing import Mixing
from poissa.training.dirichlet.regression import ClassRegressions, Normal, PoissonData
from poissa.training.study.fitting import DirichletSettings

MAX_ROWS, MAX_INPUTS = 100_000, 100
_SMALL_TABLE = 100  # rows; its matrix is read entry by entry, and its sweeps are cheap
_SWEEPS, _SMALL_TABLE_SWEEPS, _WARM_UP = 1000, 3000, 500
_KEPT_LABELS = 2_000_000  # draws are thinned to about this many labels in all
_LEAST_DRAWS = 200
_STARTING_CLASSES = (2, 16)
_TRACED = ("the log likelihood", "the number of classes", "the mass", "the share of pairs together")


@dataclass(frozen=True)
class MixturePosterior:
    draws: tuple[Draw, ...]  # thinned, chain after chain
    sweeps: int  # of each chain, in the run that the draws come from
    mixing: Mixing

    @property
    def figures(self) -> dict[str, float]:
        """Aggregates that describe no one."""
        classes = [len(draw.coefficients) for draw in self.draws]
        low, high = np.quantile(classes, [0.025, 0.975], method="nearest")
        return {
            "classes": float(np.mean(classes)),
            "classes_low95": float(low),
            "classes_high95": float(high),
            "mass": float(np.mean([draw.mass for draw in self.draws])),
            "r_hat": max(self.mixing.r_hat.values()),
            "effective_draws": min(self.mixing.effective_draws.values()),
            "sweeps": float(self.sweeps),
        }


def counts_of(design: Design, inputs: Array) -> PoissonData:
    n = len(design.data)
    if n > MAX_ROWS or len(inputs) > MAX_INPUTS:
        raise InputError(
            f"the Dirichlet process takes at most {MAX_ROWS:,} rows, "
            f"and {MAX_INPUTS} predictors and levels"
        )
    x = np.column_stack([np.ones(n), design.inputs(np.arange(n))[:, inputs]])
    offset = np.zeros(n) if design.log_exposure is None else design.log_exposure
    return PoissonData(design.data.y.astype(float), x, offset)


def prior_of(design: Design, counts: PoissonData, settings: DirichletSettings) -> DirichletPrior:
    """By default the classes' slopes together move a log rate by about 0.5 around their centre."""
    slopes = counts.x.shape[1] - 1
    sd = np.full(1 + slopes, settings.slope_sd or max(slopes, 1) ** -0.5)
    sd[0] = settings.intercept_sd
    mean = np.zeros(1 + slopes)
    if settings.centre == "zero":
        # Zero is a rate of 1 for each unit of exposure, and the offsets are from a typical one.
        exposure = design.data.questionnaire.exposure
        mean[0] = np.log(exposure.reference) if exposure else 0.0
        return DirichletPrior(Normal(mean, sd), None, settings.mass)
    mean[0] = np.log(counts.y.sum() / np.exp(counts.offset).sum())
    return DirichletPrior(Normal(mean, sd), 2 * sd, settings.mass)


def sample_posterior(
    counts: PoissonData, prior: DirichletPrior, settings: DirichletSettings, seed: int
) -> MixturePosterior:
    """A run that has not mixed becomes warm-up for one twice as long, `doublings` times at most."""
    sweeps = settings.sweeps or (_SMALL_TABLE_SWEEPS if len(counts) <= _SMALL_TABLE else _SWEEPS)
    with np.errstate(all="ignore"):  # a proposal that overflows is refused
        chains = _dispersed_chains(counts, prior, settings.chains, seed)
        for chain in chains:
            for _ in range(min(sweeps, _WARM_UP)):
                chain.sweep()
        for doubling in range(settings.doublings + 1):
            posterior = _run(chains, sweeps << doubling)
            if not posterior.mixing.problem:
                break
    return posterior


def _dispersed_chains(
    counts: PoissonData, prior: DirichletPrior, count: int, seed: int
) -> list[Chain]:
    """Chains start from few to many classes, cut by how far rows lie from one regression."""
    pooled = ClassRegressions(counts, np.zeros(len(counts), dtype=int), prior.marginal).modes()
    excess = np.log(counts.y + 0.5) - np.logaddexp(counts.log_rates(pooled)[0], np.log(0.5))
    rank = excess.argsort(kind="stable").argsort() / len(counts)
    return [
        Chain(
            counts, prior, (rank * round(classes)).astype(int), np.random.default_rng([seed, index])
        )
        for index, classes in enumerate(np.geomspace(*_STARTING_CLASSES, count))
    ]


def _run(chains: list[Chain], sweeps: int) -> MixturePosterior:
    n = len(chains[0].labels)
    stride = max(1, len(chains) * sweeps // max(_KEPT_LABELS // n, _LEAST_DRAWS))
    traces, draws = np.empty((len(_TRACED), len(chains), sweeps)), []
    for index, chain in enumerate(chains):
        for sweep in range(sweeps):
            chain.sweep()
            draw, shares = chain.draw, np.bincount(chain.labels) / n
            traces[:, index, sweep] = chain.log_likelihood, len(shares), draw.mass, shares @ shares
            if (sweep + 1) % stride == 0:
                draws.append(draw)
    return MixturePosterior(
        tuple(draws), sweeps, Mixing.of(dict(zip(_TRACED, traces, strict=True)))
    )
