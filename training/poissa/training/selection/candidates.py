"""Which models compete."""

from dataclasses import replace

from poissa.model.questionnaire import Questionnaire
from poissa.model.response_kinds import ResponseKind
from poissa.training.fitting.recipe import Recipe, parse_recipe
from poissa.training.study import Study
from poissa.training.study.preset import THESIS_FAMILIES, THESIS_STRUCTURES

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


def named_recipes(study: Study) -> list[Recipe]:
    thesis = [f"{family}/{kind}" for kind in THESIS_STRUCTURES for family in THESIS_FAMILIES]
    names = study.models or (thesis if study.preset else DEFAULT_CANDIDATES)
    recipes = [parse_recipe(name, study.fitting) for name in names]
    return list({recipe.name: recipe for recipe in recipes}.values())


def baseline_recipe(study: Study, kind: ResponseKind) -> Recipe:
    plain: dict[str, str | None] = {
        "priors": "pooled",
        "inference": "laplace",
        "hyperparameters": "map",
    }
    plain |= {"dependence": "independent", "coefficients": None}
    return parse_recipe(f"{kind.baseline_family}/none", study.fitting.model_copy(update=plain))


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
