"""Which candidates each `[fitting]` setting acts on, so that none is ignored in silence."""

from collections.abc import Callable, Sequence

from poissa.errors import InputError
from poissa.model.kernels import KERNELS
from poissa.training.fitting.spec import DIRICHLET, ModelSpec
from poissa.training.study import FittingSettings


def _has(*structures: str) -> Callable[[ModelSpec], bool]:
    return lambda spec: not set(structures).isdisjoint(spec.structure)


def _in_parts(spec: ModelSpec) -> bool:
    return DIRICHLET not in spec.structure


def _under(*priors: str) -> Callable[[ModelSpec], bool]:
    return lambda spec: _in_parts(spec) and spec.settings.coefficients in priors


_NOT_DIRICHLET = _in_parts, f"a model other than poisson/{DIRICHLET}"
# For each setting that does not act on every model: the test, and what it needs in words.
_NEEDS: dict[str, tuple[Callable[[ModelSpec], bool], str]] = {
    "priors": _NOT_DIRICHLET,
    "inference": _NOT_DIRICHLET,
    "hyperparameters": _NOT_DIRICHLET,
    "imputations": _NOT_DIRICHLET,
    "coefficients": _NOT_DIRICHLET,
    "exact_rows": (_has(*KERNELS), f"a Gaussian process: {', '.join(KERNELS)}"),
    "points": (_has("interactions", *KERNELS), "the structure interactions, or a Gaussian process"),
    "knots": (_has("spline", "ranks"), "the structure spline or ranks"),
    "degree": (_has("polynomial"), "the structure polynomial"),
    "dp": (_has(DIRICHLET), f"the model poisson/{DIRICHLET}"),
    "mcmc": (lambda spec: spec.settings.inference == "mcmc", "the option :mcmc"),
    "coefficient_sd": (_under("gaussian"), "the coefficient prior :gaussian"),
    "g": (_under("zellner"), "the coefficient prior :zellner"),
    "intercept_sd": (
        _under("gaussian", "zellner", "lasso"),
        "the coefficient prior :gaussian, :zellner or :lasso",
    ),
    "noise": (
        lambda spec: bool(getattr(spec.family, "noise_name", None)),
        "the family gaussian or student-t",
    ),
    "spread_predictors": (
        lambda spec: bool(getattr(spec.family, "spread_name", None)),
        "the family negbin-varying or gaussian-varying",
    ),
}


def refuse_idle_settings(declared: FittingSettings, specs: Sequence[ModelSpec]) -> None:
    """InputError for a setting that differs from its default and acts on none of the candidates."""
    changed = declared.model_dump(exclude_defaults=True)
    for name, (acts_on, needed) in _NEEDS.items():
        if name in changed and not any(map(acts_on, specs)):
            raise InputError(f"fitting.{name} would have no effect: it needs {needed}")
