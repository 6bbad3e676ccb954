"""Clusters of a table's rows, with one regression for all beside them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from poissa.errors import require_frame
from poissa.model.answers import row_numbers
from poissa.model.arrays import Array, one_blas_thread
from poissa.model.encoding import VALUE
from poissa.model.observed import require_column
from poissa.reprs import brief_repr
from poissa.training.data.dataset import make_dataset
from poissa.training.data.design import Design
from poissa.training.data.prepared import study_of_table
from poissa.training.dirichlet.chain import Draw
from poissa.training.dirichlet.partitions import Partitions
from poissa.training.dirichlet.posterior import counts_of, prior_of, sample_posterior
from poissa.training.dirichlet.regression import parametric_draws
from poissa.training.study import Study
from poissa.training.study.schema import require_study

PLOTTED_ROWS = 300
_LARGEST_COUNT = 10**9  # counts here need not be days, and no forecast table is made of them
_COEFFICIENT_DRAWS = 1000


@brief_repr
@dataclass(frozen=True)
class Clustering:
    """`labels` and `pairwise` describe individuals: they are for the analyst alone."""

    # For each row used: row, the id, cluster (by max PEAR), confidence, least_squares, binder.
    labels: pd.DataFrame
    # Among at most PLOTTED_ROWS rows, cluster after cluster; indexed by cluster and row.
    pairwise: pd.DataFrame
    parametric: pd.DataFrame  # term, mean, sd, low95, high95
    coefficients: pd.DataFrame  # the same for each cluster: the average over its rows
    partitions: Partitions  # gives the pairwise probabilities of any rows
    figures: dict[str, float]
    problem: str | None  # why the run cannot be trusted
    notes: tuple[str, ...]


def cluster(frame: pd.DataFrame, study: Study) -> Clustering:
    """Cluster the rows of `frame` by a Dirichlet-process mixture, with the settings in `study`.

    Example:
        >>> short = {"dp": {"sweeps": 20, "doublings": 0}}
        >>> study = Study(response="absence_days", predictors=["sex"], fitting=short)
        >>> len(cluster(frame.head(60), study).labels)
        60
    """
    require_frame(frame)
    require_study(study)
    study.refuse("cluster", "random", "errors")
    study = study_of_table(frame, study)
    data = make_dataset(frame, study.model_copy(update={"max_days": _LARGEST_COUNT}))
    design, settings = Design(data, study.fitting, study.seed), study.fitting.dp
    with one_blas_thread():
        counts = counts_of(design, design.encoding.predictors)
        prior = prior_of(design, counts, settings)
        posterior = sample_posterior(counts, prior, settings, study.seed)
        rng = np.random.default_rng(study.seed)
        parametric = parametric_draws(counts, prior.marginal, _COEFFICIENT_DRAWS, rng)
        partitions = Partitions(np.array([draw.labels for draw in posterior.draws]))
        chosen = partitions.max_pear()

    rows, confidence = np.asarray(row_numbers(frame))[data.positions], partitions.confidence(chosen)
    labels = pd.DataFrame(
        {
            "row": rows,
            "cluster": chosen + 1,
            "confidence": confidence.round(4),
            "least_squares": partitions.least_squares() + 1,
            "binder": partitions.binder() + 1,
        }
    )
    if name := data.questionnaire.id_column:
        ids = require_column(frame, name).iloc[data.positions].array
        labels.insert(1, f"{name}_id" if name in labels else name, ids)

    order = np.lexsort((-confidence, chosen))
    shown = order[np.linspace(0, len(order) - 1, min(len(order), PLOTTED_ROWS)).round().astype(int)]
    index = pd.MultiIndex.from_arrays([chosen[shown] + 1, rows[shown]], names=["cluster", "row"])
    tables = {
        position + 1: _coefficient_table(design, draws)
        for position, draws in enumerate(_cluster_coefficients(posterior.draws, chosen))
    }
    return Clustering(
        labels,
        pd.DataFrame(partitions.pairwise(shown), index, rows[shown]),
        _coefficient_table(design, parametric),
        pd.concat(tables, names=["cluster"]).reset_index(0).reset_index(drop=True),
        partitions,
        posterior.figures,
        posterior.mixing.problem,
        data.notes,
    )


def _cluster_coefficients(draws: tuple[Draw, ...], clusters: Array) -> Array:
    """(clusters, draws, p) the mean coefficients of each cluster's rows, whatever their classes."""
    sizes, means = np.bincount(clusters), []
    for draw in draws[:: max(1, len(draws) // _COEFFICIENT_DRAWS)]:
        width = len(draw.coefficients)
        overlaps = np.bincount(clusters * width + draw.labels, minlength=len(sizes) * width)
        means.append(overlaps.reshape(-1, width) @ draw.coefficients / sizes[:, None])
    return np.stack(means, axis=1)


def _coefficient_table(design: Design, draws: Array) -> pd.DataFrame:
    """Log rates in the table's own units; the intercept is at the predictors' means."""
    encoding, schema, terms = design.encoding, design.data.questionnaire, ["intercept"]
    for used in encoding.predictors:
        index, level, knee = encoding.question[used], encoding.level[used], encoding.knee[used]
        question = schema.questions[index]
        if level != VALUE:
            terms.append(f"{question.name} = {question.levels[level]}")
        elif question.kind in ("binary", "categorical"):
            terms.append(f"{question.name} = {_later_level(design, index)}")
        else:
            terms.append(f"asinh({question.name} / {knee:g})" if knee else question.name)
    draws = draws / np.append(1, encoding.scale[encoding.predictors])
    draws[:, 0] -= np.log(schema.exposure.reference) if schema.exposure else 0
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    columns = {"mean": draws.mean(axis=0), "sd": draws.std(axis=0), "low95": low, "high95": high}
    return pd.DataFrame({"term": terms, **columns})


def _later_level(design: Design, question: int) -> str:
    """Of an item with two common levels, the one whose code is higher."""
    codes = design.encoding.known_codes(design.data.answers.codes)[:, question]
    return design.data.questionnaire.questions[question].levels[int(np.nanmax(codes))]
