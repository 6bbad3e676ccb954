"""Sandwich standard errors, which hold when the family is wrong or rows go together.

Days of absence have heavier tails than any family here, so a few rows carry most of an estimate's
variance. The plain sandwich (Liang and Zeger 1986) is then too small and itself uncertain. Each
cluster's influence is therefore corrected for its leverage (Mancl and DeRouen 2001), and intervals
take Student's t with the degrees of freedom that the influences support (Pan and Wall 2002).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from poissa.model.arrays import Array, blocks, row_dots
from poissa.training.inference.maximum_likelihood import LogLikelihood

_BLOCK_ROWS = 8192
_MAX_LEVERAGE = 0.75  # a cluster that alone sets a coefficient has leverage 1 and score 0


@dataclass(frozen=True)
class Sandwich:
    errors: Array  # (k,) one for each contrast
    degrees: Array  # (k,) of freedom


def sandwich(
    objective: LogLikelihood, theta: Array, root: Array, contrasts: Array, clusters: Sequence[Array]
) -> Sandwich:
    """The errors of `contrasts` (k, P) of the estimate `theta` (P,).

    `root @ root.T` is the inverse information. Each of `clusters` labels the rows by one grouping;
    several are combined by inclusion and exclusion (Cameron, Gelbach and Miller 2011), which for
    nested groupings leaves the coarsest. With none, rows are independent.
    """
    clusters = clusters or [np.arange(len(objective.y))]
    total, widest = np.zeros((2, len(contrasts)))
    degrees = np.full(len(contrasts), np.inf)
    for size in range(1, len(clusters) + 1):
        for chosen in combinations(clusters, size):
            labels = _crossed(chosen)
            squares, fourths = np.zeros((2, len(contrasts)))
            for influence in _influences(objective, theta, root, labels):
                squared = (influence @ (contrasts @ root).T) ** 2
                squares += squared.sum(axis=0)
                fourths += (squared**2).sum(axis=0)
            total += squares if size % 2 else -squares
            if size == 1:
                widest = np.maximum(widest, squares)
                degrees = np.minimum(degrees, _degrees(squares, fourths, labels.max() + 1))
    return Sandwich(np.sqrt(np.maximum(total, widest)), degrees)


def overdispersion(objective: LogLikelihood, theta: Array) -> Array:
    """(L,) each latent's squared scores over its information, pooled over the rows; at least 1.

    This scales the model's variances as in quasi-likelihood (Wedderburn 1974).
    """
    likelihood, f = objective.likelihood_at(theta), objective.latents(theta)
    squares, information = np.zeros((2, len(f)))
    for rows in blocks(len(objective.y), _BLOCK_ROWS):
        jet = likelihood.jet(objective.y[rows], f[:, rows])
        squares += (jet.first**2).sum(axis=1)
        information -= np.einsum("aan->a", jet.second)
    return np.where(information > 0, np.maximum(squares / information, 1), 1.0)


def _crossed(groupings: Sequence[Array]) -> Array:
    """A label from 0 up for each combination of groups that occurs."""
    labels = np.zeros(len(groupings[0]), dtype=np.intp)
    for groups in groupings:
        labels = np.unique(labels * (groups.max() + 1) + groups, return_inverse=True)[1]
    return labels


def _degrees(squares: Array, fourths: Array, count: int) -> Array:
    """Satterthwaite's 2 E² / Var of a sum of `count` squares, from their own variance."""
    variance = np.maximum(fourths - squares**2 / count, 1e-300)
    return np.asarray(np.clip(2 * squares**2 / variance, 1, max(count - 1, 1)))


def _influences(
    objective: LogLikelihood, theta: Array, root: Array, labels: Array
) -> Iterator[Array]:
    """(clusters, r) how far each cluster moves the estimate, along the columns of `root`.

    That is (I - H)⁻¹ s for its score s and its share H of the information. The series is summed
    as if H had rank one, so single rows of a Poisson give exactly HC3 (MacKinnon and White 1985).
    """
    likelihood, f = objective.likelihood_at(theta), objective.latents(theta)
    latents, split = len(f), objective.weight_count
    order = np.argsort(labels, kind="stable")
    starts = np.r_[0, np.cumsum(np.bincount(labels))]
    count = len(starts) - 1
    for block in blocks(count, max(1, _BLOCK_ROWS * count // len(labels))):
        ends = starts[block.start : block.stop + 1]
        rows = order[ends[0] : ends[-1]]
        add_up = csr_array((np.ones(len(rows)), np.arange(len(rows)), ends - ends[0]))
        x, jet = objective.columns[:, rows].T, likelihood.jet(objective.y[rows], f[:, rows], True)
        scores = add_up @ _by_parameter(jet.first, x, latents) @ root
        # The Newton step that a cluster's score asks for, and what it does to its own rows.
        steps = (scores @ root.T)[labels[rows] - block.start]
        by_latent = np.split(steps[:, :split], latents, axis=1)
        moves = np.vstack([*(row_dots(x, step) for step in by_latent), steps[:, split:].T])
        pulls = -np.einsum("abn,bn->an", jet.second, moves)
        pulled = add_up @ _by_parameter(pulls, x, latents) @ root
        leverage = row_dots(pulled, pulled) / np.maximum(row_dots(pulled, scores), 1e-300)
        leverage[row_dots(pulled, scores) <= 0] = 0
        yield scores + pulled / (1 - np.minimum(leverage, _MAX_LEVERAGE))[:, None]


def _by_parameter(derivatives: Array, x: Array, latents: int) -> Array:
    """(n, P) derivatives in theta, from those in the latents and the family's parameters."""
    return np.hstack(
        [*(x * row[:, None] for row in derivatives[:latents]), derivatives[latents:].T]
    )
