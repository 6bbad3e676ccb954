"""What training found out about a model, stored beside it. Aggregates only."""

from dataclasses import dataclass

from poissa.model.stored import stored

_LEAST_GAIN = 0.002  # models that are closer than this tie


def is_clear_gain(gain: float, se: float) -> bool:
    return gain > max(2 * se, _LEAST_GAIN)


@stored("validation")
@dataclass(frozen=True)
class Validation:
    """Out-of-sample mean log predictive densities, with everything refitted in each fold."""

    method: str
    rows: int
    people: int
    cv_mlpd: float
    baseline_mlpd: float  # of the best model without predictors
    gain_se: float  # the standard error of their paired difference
    # The baseline's name. Empty in the files of release 0.1.0, whose baseline is a negative
    # binomial: their gain includes that of a better-shaped distribution.
    baseline: str = ""

    @property
    def gain(self) -> float:
        """The model's MLPD less the baseline's."""
        return self.cv_mlpd - self.baseline_mlpd

    @property
    def learned(self) -> bool:
        """Whether the model learned from the answers: it gains over two standard errors."""
        return is_clear_gain(self.gain, self.gain_se)

    def __str__(self) -> str:
        return (
            f"MLPD {self.cv_mlpd:.3f}, {self.gain:+.3f} ± {self.gain_se:.3f} over no predictors, "
            f"by {self.method}"
        )


@stored("parent")
@dataclass(frozen=True)
class Parent:
    """The model that an update started from, and how it did on the update's rows."""

    digest: str  # its `Model.digest`
    uri: str  # its version, if it came from a registry
    mlpd: float
    gain_se: float  # of the update's held-out MLPD less `mlpd`, paired
    tables: tuple[str, ...]  # the fingerprints of all that it learned from


@stored("comparison")
@dataclass(frozen=True)
class Comparison:
    """An average predictive comparison (Gelman and Pardoe 2007): an association, not a cause."""

    question: str
    level: str  # this level against the reference level; empty: per unit, or per step of a scale
    outcome: str  # "days", "any" (the zero part) or "days_if_any" (the count part)
    mean: float
    low50: float
    high50: float
    low95: float
    high95: float
    typical_change: float  # two standard deviations of a number, else 1: makes sizes comparable


@stored("estimate")
@dataclass(frozen=True)
class Estimate:
    """A fitted parameter, such as a dispersion or a group's sd, with any 95% credible interval."""

    section: str  # the heading that it is shown under
    name: str
    mean: float
    low: float | None = None
    high: float | None = None
