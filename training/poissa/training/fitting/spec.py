"""A candidate model, named `family/structure` with any `:options`."""

from dataclasses import dataclass
from typing import get_args

from poissa.errors import InputError
from poissa.model.families import FAMILIES, Family
from poissa.training.inference.hyperposterior import ENGINES
from poissa.training.structure.terms import STRUCTURES
from poissa.training.study import FittingSettings
from poissa.training.study.fitting import CoefficientPrior, PriorSet

DIRICHLET = "dp"  # named like a structure, but a mixture with a sampler of its own
PRUNED = ", pruned"  # ends the name of a pruned refit
_STRUCTURES = (*STRUCTURES, DIRICHLET)
_SETTING_OF_OPTION = (
    dict.fromkeys(get_args(PriorSet), "priors")
    | dict.fromkeys((*ENGINES, "mcmc"), "inference")
    | dict.fromkeys(("map", "integrate"), "hyperparameters")
    | dict.fromkeys(get_args(CoefficientPrior), "coefficients")
    | {"independent": "dependence"}
)


@dataclass(frozen=True)
class ModelSpec:
    name: str
    family_name: str
    structure: tuple[str, ...]  # summed
    settings: FittingSettings
    # For each latent, or one for all: the questions that it may use. None: every question.
    questions: tuple[tuple[int, ...], ...] | None = None
    pruned: bool = False  # refitted with only the variables that its first fit selects

    @property
    def family(self) -> Family:
        return FAMILIES[self.family_name]

    @property
    def complexity(self) -> tuple[int, int, int, bool]:
        """Orders candidates from simple and cheap to complex and dear."""
        rank = sum(_STRUCTURES.index(name) for name in self.structure)
        return (
            rank,
            self.family.latent_count,
            list(FAMILIES).index(self.family_name),
            not self.pruned,
        )


def parse_spec(name: str, settings: FittingSettings) -> ModelSpec:
    name = name.strip().lower()
    model, *options = name.split(":")
    family, _, structure = model.partition("/")
    terms = tuple(dict.fromkeys(structure.split("+")))
    for given, known, what in (
        ([family], FAMILIES, "family"),
        (terms, _STRUCTURES, "structure"),
        (options, _SETTING_OF_OPTION, "option"),
    ):
        if not set(given) <= set(known):
            raise InputError(
                f"model {name}: unknown {what}. A name is family/structure, such as "
                f"hurdle-negbin/matern52; the {what} is one of {', '.join(known)}"
            )
    if DIRICHLET in terms and name != f"poisson/{DIRICHLET}":
        raise InputError(f"model {name}: the Dirichlet process comes only as poisson/{DIRICHLET}")
    chosen: dict[str, str] = {}
    for option in options:
        if (rival := chosen.setdefault(_SETTING_OF_OPTION[option], option)) != option:
            raise InputError(f"model {name}: :{rival} and :{option} exclude each other; keep one")
    return ModelSpec(name, family, terms, settings.model_copy(update=chosen))
