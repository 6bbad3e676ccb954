"""Running the chains, and judging whether they have mixed."""

import inspect
import warnings
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from poissa.errors import FitError, InputError
from poissa.model.arrays import Array
from poissa.training.inference.convergence import r_hat_and_size
from poissa.training.inference.mcmc.targets import Target
from poissa.training.study.fitting import SamplerSettings

MAX_R_HAT = 1.05
MIN_EFFECTIVE_DRAWS = 100
MAX_DIVERGENT_SHARE = 0.01
MAX_NUMBERS = 100_000_000  # in all draws together
_LOW_RANK_SIZE = 2000  # beyond it, learning the variables' correlations costs more than it saves


@dataclass(frozen=True)
class Diagnostics:
    draws: int
    r_hat: float  # the largest
    effective_draws: float  # the smallest
    divergences: int

    @classmethod
    def of(cls, traces: Array, divergences: int) -> "Diagnostics":
        """Of (chains, draws, figures). Their scales must agree too (Vehtari et al. 2021)."""
        figures = traces.transpose(2, 0, 1)
        folded = np.abs(figures - np.median(figures, axis=(1, 2), keepdims=True))
        bulk, tails = (
            np.array([r_hat_and_size(t) for t in series]) for series in (figures, folded)
        )
        r_hat, size = np.max([bulk[:, 0], tails[:, 0]]), bulk[:, 1].min()
        return cls(figures[0].size, float(r_hat), float(size), divergences)

    @property
    def problem(self) -> str | None:
        """Why the run cannot be trusted, if it cannot."""
        mixed = self.r_hat <= MAX_R_HAT and self.effective_draws >= MIN_EFFECTIVE_DRAWS
        if not mixed:
            return (
                f"the chains have not mixed: R-hat is {self.r_hat:.3f} (at most {MAX_R_HAT}), "
                f"with {self.effective_draws:.0f} effective draws (at least "
                f"{MIN_EFFECTIVE_DRAWS}); raise warmup and draws under [fitting.mcmc]"
            )
        if self.divergences > MAX_DIVERGENT_SHARE * self.draws:
            return (
                f"{self.divergences} of {self.draws} draws diverged (at most "
                f"{MAX_DIVERGENT_SHARE:.0%}); raise target_acceptance under [fitting.mcmc]"
            )
        return None


def load_sampler() -> ModuleType:
    try:
        with warnings.catch_warnings(action="ignore", category=FutureWarning):  # ArviZ's news
            import nutpie.compiled_pyfunc  # type: ignore[import-untyped]
    except ImportError:
        raise InputError("MCMC needs nutpie: install poissa with the extra [mcmc]") from None
    return nutpie  # type: ignore[no-any-return]


def _adaptation(nutpie: ModuleType, low_rank: bool) -> dict[str, object]:
    """nutpie renamed the argument after 0.16.8, which is its last release for Python 3.11."""
    if "adaptation" in inspect.signature(nutpie.sample).parameters:
        return {"adaptation": "low_rank" if low_rank else "diag"}
    return {"low_rank_modified_mass_matrix": low_rank}


def run_chains(
    target: Target, settings: SamplerSettings, rng: np.random.Generator
) -> tuple[Array, int]:
    """(chains, draws, size) positions after the warm-up, and how many of them diverged."""
    nutpie, size = load_sampler(), len(target.centre)
    if size * settings.chains * (settings.warmup + settings.draws) > MAX_NUMBERS:
        raise InputError(f"MCMC on {size:,} variables needs too much memory; use fewer draws")

    def log_density(position: Array) -> tuple[float, Array]:
        try:
            with np.errstate(all="ignore"):
                return target.log_density(position)
        except (FitError, ArithmeticError, np.linalg.LinAlgError):
            return -np.inf, np.zeros(size)  # the sampler counts it as a divergence

    def start(seed: int) -> Array:
        return target.centre + target.reach * np.random.default_rng(seed).standard_normal(size)

    model = nutpie.compiled_pyfunc.from_pyfunc(
        size,
        lambda: log_density,
        lambda *seeds: lambda position: {"position": np.array(position)},
        [np.dtype(float)],
        [(size,)],
        ["position"],
        make_initial_point_fn=start,
    )
    try:
        trace = nutpie.sample(
            model,
            draws=settings.draws,
            tune=settings.warmup,
            chains=settings.chains,
            cores=1,  # the log density holds Python's lock
            seed=int(rng.integers(2**32)),
            save_warmup=False,
            progress_bar=False,
            target_accept=settings.target_acceptance,
            **_adaptation(nutpie, low_rank=size <= _LOW_RANK_SIZE),
        )
    except RuntimeError:
        raise FitError("the sampler could not start, or stopped") from None
    return trace.posterior["position"].to_numpy(), int(trace.sample_stats["diverging"].sum())
