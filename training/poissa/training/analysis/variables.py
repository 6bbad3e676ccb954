"""Variable selection by the chance of knowing signs (Kahilakoski 2011, section 7.2)."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from poissa.model import Model
from poissa.model.families.gated import Gated, Hurdle
from poissa.model.families.hazard import Hazard
from poissa.model.summary import Comparison
from poissa.training.analysis.comparisons import ComparisonDraws, average_comparisons
from poissa.training.fitting.fitter import Fit, Fitter
from poissa.training.fitting.spec import ModelSpec

CERTAINTY = 0.95
_PARTS = ("any", "days_if_any")


@dataclass(frozen=True)
class Step:
    comparison: Comparison
    joint_probability: float  # that its sign, and the signs of all before it, are right


@dataclass(frozen=True)
class VariableSelection:
    selected: tuple[Step, ...]  # by Bayesian multiple comparisons (Gelman and Tuerlinckx 2000)
    first_left_out: Step | None
    marginal: tuple[Comparison, ...]  # those whose own 95% interval excludes zero


def chance_of_any_effect(fitter: Fitter, spec: ModelSpec) -> float:
    """The posterior probability that the predictors matter at all, from even prior odds.

    A continuous prior takes it for granted, and then finds a sign in pure noise too often. The
    thesis's priors do take it for granted, and so they keep its rule.
    """
    if spec.settings.priors != "pooled":
        return 1.0
    # Signs are about trends, so a linear model is asked; and an ordinal one, because under a
    # wrong tail predictors gain evidence merely by fattening it.
    family = spec.family_name
    if fitter.design.data.kind.served:
        family = "hurdle-ordinal" if isinstance(spec.family, Hurdle) else "ordinal"
    settings = spec.settings.model_copy(update={"inference": "laplace", "hyperparameters": "map"})
    trend = replace(spec, family_name=family, structure=("linear",), settings=settings)
    linear, plain = (
        sum(part.log_evidence for part in fitter.fit(each).parts)
        for each in (trend, replace(trend, structure=("none",)))
    )
    return float(expit(linear - plain))


def select_variables(
    model: Model, comparisons: ComparisonDraws, any_effect: float = 1.0
) -> VariableSelection:
    """A model with separate effects on zeros is judged part by part, any other as a whole.

    No sign is right unless there are effects, whose probability is `any_effect`.
    """
    summaries = comparisons.summaries
    if not summaries:
        return VariableSelection((), None, ())
    families = [component.family for component in model.components]
    in_parts = any(isinstance(family, Gated | Hazard) for family in families)
    outcomes = _PARTS if in_parts else (summaries[0].outcome,)
    left = [index for index, summary in enumerate(summaries) if summary.outcome in outcomes]
    marginal = tuple(
        summaries[index] for index in left if summaries[index].low95 * summaries[index].high95 > 0
    )
    draws = comparisons.draws
    # An effect that the model cannot have is zero up to rounding, and has no sign.
    right = draws * np.sign(np.median(draws, axis=1, keepdims=True)) > 1e-12
    all_right, steps = np.ones(draws.shape[1], dtype=bool), list[Step]()
    strength = np.abs(draws.mean(axis=1)) / (draws.std(axis=1) + 1e-12)
    left.sort(key=lambda index: -strength[index])
    while left:
        chances = (right[left] & all_right).mean(axis=1)
        best = left.pop(int(chances.argmax()))
        step = Step(summaries[best], any_effect * float(chances.max()))
        if step.joint_probability < CERTAINTY:
            return VariableSelection(tuple(steps), step, marginal)
        steps.append(step)
        all_right &= right[best]
    return VariableSelection(tuple(steps), None, marginal)


def fit_candidate(fitter: Fitter, spec: ModelSpec, estimates: bool = False) -> Fit:
    """A pruned spec is fitted twice: the second time each part keeps its selected variables."""
    fit = fitter.fit(spec, estimates and not spec.pruned)
    if not spec.pruned:
        return fit
    model, names = fit.model, fit.model.questionnaire.names
    comparisons = average_comparisons(model, fitter.design.data, fitter.design.seed)
    selection = select_variables(model, comparisons, chance_of_any_effect(fitter, spec))
    selected = [step.comparison for step in selection.selected]

    def kept(latent: int) -> tuple[int, ...]:
        skipped = _PARTS[latent == 0] if isinstance(spec.family, Gated) else None
        return tuple(names.index(c.question) for c in selected if c.outcome != skipped)

    return fitter.fit(
        replace(spec, questions=tuple(map(kept, range(spec.family.latent_count)))), estimates
    )
