"""Which models compete."""

from dataclasses import replace

from poissa.model.families.bernoulli import Bernoulli
from poissa.model.questionnaire import Questionnaire
from poissa.training.recipe import Recipe, parse_recipe
from poissa.training.study import Study, make_study

DEFAULT_CANDIDATES = (
    "ordinal/none",
    "negbin/linear",
    "ordinal/linear",
    "hurdle-negbin/linear",
    "hurdle-ordinal/linear",
    "ordinal/spline+matern52",
    "hurdle-negbin/spline+matern52",
    "hurdle-ordinal/spline+matern52",
)

# Kahilakoski (2011), Table 4. Its prior I is the log-Gaussian and prior II the hierarchical.
THESIS_FAMILIES = ("poisson", "negbin", "hurdle-negbin")
THESIS_STRUCTURES = (
    "linear",
    "neural",
    "matern52",
    "matern52:hierarchical",
    "sexp",
    "sexp:hierarchical",
)
_THESIS_SETTINGS = {
    "prune": True,
    "validation": {"method": "loo"},
    "fitting": {"priors": "log-gaussian", "warp_skewed": False, "exact_rows": 1000},
}


def with_preset(study: Study) -> Study:
    """The preset's settings, where the analyst has not chosen others."""
    if study.preset is None:
        return study
    rescaling = {"rescale_to_days": 220} if study.exposure else {}
    return make_study(_THESIS_SETTINGS | rescaling, **study.model_dump(exclude_unset=True))


def named_recipes(study: Study) -> list[Recipe]:
    thesis = [f"{family}/{kind}" for kind in THESIS_STRUCTURES for family in THESIS_FAMILIES]
    names = study.models or (thesis if study.preset else DEFAULT_CANDIDATES)
    recipes = [parse_recipe(name, study.fitting) for name in names]
    return list({recipe.name: recipe for recipe in recipes}.values())


def baseline_recipe(study: Study, rival: Recipe) -> Recipe:
    family = "bernoulli" if isinstance(rival.family, Bernoulli) else "negbin"
    family = family if rival.family.counts else "gaussian"
    plain: dict[str, str | None] = {
        "priors": "pooled",
        "inference": "laplace",
        "hyperparameters": "map",
    }
    plain |= {"dependence": "independent", "coefficients": None}
    return parse_recipe(f"{family}/none", study.fitting.model_copy(update=plain))


def over_groups(recipes: list[Recipe], study: Study, questionnaire: Questionnaire) -> list[Recipe]:
    """Each recipe with the first group of predictors, the first two, and so on."""
    steps = study.growing_groups([question.group for question in questionnaire.questions])
    if len(steps) <= 2:
        return recipes
    return [
        replace(recipe, name=f"{recipe.name} [{' + '.join(groups)}]", questions=(tuple(used),))
        for recipe in recipes
        for groups, used in steps.items()
        if groups
    ]
