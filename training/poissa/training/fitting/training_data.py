"""The table read as a set of candidates model it."""

from dataclasses import replace

import pandas as pd

from poissa.errors import InputError
from poissa.model.response_kinds import DAYS, ResponseKind, kind_of
from poissa.training.data.dataset import Dataset, make_dataset
from poissa.training.data.dependence_columns import with_dependence, without_group_columns
from poissa.training.fitting.spec import DIRICHLET, ModelSpec
from poissa.training.inference.mcmc.sampler import load_sampler
from poissa.training.study import Study


def response_kind(specs: list[ModelSpec]) -> ResponseKind:
    """The one kind of response that the candidates model."""
    kinds = {kind_of(spec.family) for spec in specs}
    if len(kinds) > 1:
        raise InputError(
            "bernoulli, count and continuous models score different things; train each alone"
        )
    return kinds.pop()


def dataset_for(frame: pd.DataFrame, study: Study, specs: list[ModelSpec]) -> Dataset:
    """The training data, with the response read as these candidates model it."""
    kind = response_kind(specs)
    for spec in specs:
        if spec.settings.inference == "mcmc":
            load_sampler()
        dependent = (study.random or study.errors) and spec.settings.dependence == "declared"
        if dependent and DIRICHLET in spec.structure:
            raise InputError(
                f"model {spec.name} takes no [random] or [errors]; add :independent to its name"
            )
    data = make_dataset(frame, without_group_columns(study), kind)
    kind.check_headcount(data.y, data.people, study.response)
    if kind is DAYS and data.y.max() == 1 < study.max_days:
        note = (
            f"{study.response} holds only 0 and 1, which are read as days. For a yes-or-no "
            "outcome, give --max-days 1."
        )
        data = replace(data, notes=(*data.notes, note))
    return with_dependence(data, frame, study)
