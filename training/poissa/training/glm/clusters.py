"""Which rows may go together: a person's, and those of each group under [random]."""

import pandas as pd

from poissa.errors import InputError
from poissa.model.answers import take_rows
from poissa.model.arrays import Array
from poissa.model.observed import require_column
from poissa.model.privacy import count_people
from poissa.text import fold
from poissa.training.data.dependence_columns import read_groups
from poissa.training.glm.matrix import ModelMatrix
from poissa.training.study import Study


def read_clusters(frame: pd.DataFrame, matrix: ModelMatrix, study: Study) -> dict[str, Array]:
    """For each grouping's name, a label for each row of the matrix; none if rows stand alone."""
    clusters = {"person": matrix.people} if count_people(matrix.people) < len(matrix.y) else {}
    for key, settings in study.random.items():
        if idle := next(iter(settings.model_dump(exclude_defaults=True)), None):
            raise InputError(
                f"random.{key}.{idle}: glm only clusters its standard errors by {key}, and cannot "
                "use this setting; remove it, or use train"
            )
        if fold(key) in map(fold, study.predictors or ()):
            raise InputError(f"random.{key}: a column of clusters cannot also be a predictor")
        name = str(require_column(frame, key).name)
        groups = read_groups(take_rows(frame, matrix.positions), name, matrix.people, study)[0]
        if groups.min() == groups.max():
            raise InputError(f"random.{key}: clustering needs at least two groups")
        if fold(name) == fold(study.id or ""):
            clusters.pop("person", None)
        clusters[f"{name} ({count_people(groups):,} groups)"] = groups
    return clusters
