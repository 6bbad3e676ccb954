"""Which models compete."""

from dataclasses import replace

from poissa.model.questionnaire import Questionnaire
from poissa.model.response_kinds import ResponseKind
from poissa.training.fitting.spec import ModelSpec, parse_spec
from poissa.training.study import FittingSettings, Study
from poissa.training.study.preset import THESIS_FAMILIES, THESIS_STRUCTURES

DEFAULT_CANDIDATES = (
    "ordinal/linear",
    "hazard/ranks+interactions",
)
# By EP, since the Laplace approximation overstates the chance of a rare event.
YES_OR_NO_CANDIDATES = ("bernoulli/linear:ep", "bernoulli/spline:ep")


def named_specs(study: Study) -> list[ModelSpec]:
    thesis = [f"{family}/{kind}" for kind in THESIS_STRUCTURES for family in THESIS_FAMILIES]
    usual = YES_OR_NO_CANDIDATES if study.max_days == 1 else DEFAULT_CANDIDATES
    names = study.models or (thesis if study.preset else usual)
    specs = [parse_spec(name, study.fitting) for name in names]
    return list({spec.name: spec for spec in specs}.values())


def baseline_specs(study: Study, kind: ResponseKind, rivals: list[ModelSpec]) -> list[ModelSpec]:
    """The models with no predictors and no random effects, whatever the study's priors."""
    settings = FittingSettings(
        standardisation=study.fitting.standardisation,
        warp_skewed=study.fitting.warp_skewed,
        dependence="independent" if study.random or study.errors else "declared",
    )
    specs = [parse_spec(f"{family}/none", settings) for family in kind.baseline_families]
    taken = {rival.name for rival in rivals if rival not in specs}
    return [replace(s, name=f"{s.name} (baseline)") if s.name in taken else s for s in specs]


def over_groups(
    specs: list[ModelSpec], study: Study, questionnaire: Questionnaire
) -> list[ModelSpec]:
    """Each spec with the first group of predictors, the first two, and so on."""
    steps = study.growing_groups([question.group for question in questionnaire.questions])
    if len(steps) <= 2:
        return specs
    return [
        replace(spec, name=f"{spec.name} [{' + '.join(groups)}]", questions=(tuple(used),))
        for spec in specs
        for groups, used in steps.items()
        if groups
    ]
