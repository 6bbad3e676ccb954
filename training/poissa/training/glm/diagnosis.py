"""What the best point of a likelihood determines, and what it leaves open."""

from dataclasses import dataclass

import numpy as np

from poissa.model.arrays import Array
from poissa.model.families.inflated import ZeroInflated
from poissa.training.glm.basis import OrthonormalBasis
from poissa.training.glm.results import Finding, PartName, Problem
from poissa.training.glm.sandwich import overdispersion, sandwich
from poissa.training.glm.search import Search
from poissa.training.inference.maximum_likelihood import LogLikelihood, Point

_NO_INFLATION = -9.0  # a logit: under 1 in 8,000 for everyone
_NAMED = 6


@dataclass(frozen=True)
class GlmPartFit:
    """NaN stands for whatever has no finite, unique estimate."""

    loglik: float
    theta: Array  # the best point, in the basis
    estimates: Array  # (L, p) in original units
    errors: Array  # (L, p) by the model
    pooled_errors: Array  # (L, p) those, scaled by the overdispersion and any effect of clustering
    robust_errors: Array  # (L, p) by the sandwich
    degrees: Array  # (L, p) of freedom of the robust errors
    log_dispersion: tuple[float, float] | None  # the estimate and its standard error
    problems: tuple[Problem, ...]


def diagnose(
    objective: LogLikelihood,
    basis: OrthonormalBasis,
    found: Search,
    parts: list[PartName],
    predictors: list[str],
    clusters: list[Array],
) -> GlmPartFit:
    """`parts` names the latents, `predictors` the matrix's columns; `clusters` label the rows."""
    point, split = found.best.point, objective.weight_count
    values, vectors = point.curvature
    flat = _flat_directions(objective, point)
    root = vectors[:, ~flat] / np.sqrt(values[~flat])  # of the covariance

    def original(directions: Array) -> Array:
        by_latent = directions[:split].reshape(len(parts), basis.rank, directions.shape[1])
        return np.asarray(basis.to_original @ by_latent)

    drift = np.linalg.norm(original(vectors[:, flat]), axis=-1) * basis.sd
    unknown = drift > 1e-3
    diverging = unknown.copy()
    problems = _matrix_problems(basis, parts, predictors)

    log_dispersion = None
    if split < len(point.theta):
        log_dispersion = float(point.theta[split]), float(np.linalg.norm(root[split]))
        if np.linalg.norm(vectors[split, flat]) > 0.01:
            log_dispersion = np.nan, np.nan
            problems.append(_DISPERSION_INFINITE if point.theta[split] > 0 else _DISPERSION_ZERO)
            diverging[-1, 0] &= point.theta[split] > 0  # the intercept falls with the dispersion
    inflated = isinstance(objective.likelihood, ZeroInflated)
    if inflated and objective.latents(point.theta)[0].max() < _NO_INFLATION:
        unknown[0], diverging[0] = True, False
        text = "the chance of an extra zero tends to 0, which leaves the ordinary count model"
        problems.append(Problem(Finding.NO_INFLATION, text))
    for part, columns in zip(parts, diverging, strict=True):
        if columns.any():
            names = _listed(predictors[1:], columns[1:]) or "the intercept"
            text = f"{part} part: some outcomes are fitted exactly; no finite estimate for {names}"
            problems.append(Problem(Finding.SEPARATION, text))
    problems += _search_problems(found)

    unknown |= basis.constant | basis.collinear
    unknown[:, 0] |= basis.collinear.any()
    estimates = objective.weights(point.theta) @ basis.to_original.T
    errors = np.linalg.norm(original(root), axis=-1)
    contrasts = original(np.eye(len(point.theta))).reshape(errors.size, -1)
    robust = sandwich(objective, point.theta, root, contrasts, clusters)
    pooled = errors * np.sqrt(overdispersion(objective, point.theta))[:, None]
    if clusters:
        unclustered = sandwich(objective, point.theta, root, contrasts, []).errors
        pooled *= np.fmax(robust.errors / unclustered, 1).reshape(errors.shape)
    figures = (
        estimates,
        errors,
        pooled,
        robust.errors.reshape(errors.shape),
        robust.degrees.reshape(errors.shape),
    )
    for figure in figures:
        figure[unknown] = np.nan
    return GlmPartFit(point.loglik, point.theta, *figures, log_dispersion, tuple(problems))


_DISPERSION_INFINITE = Problem(
    Finding.DISPERSION_INFINITE, "the dispersion grows without limit, which leaves the Poisson"
)
_DISPERSION_ZERO = Problem(
    Finding.DISPERSION_ZERO,
    "the dispersion tends to 0 (a logarithmic series) and the count intercept to minus infinity",
)


def _flat_directions(objective: LogLikelihood, point: Point) -> Array:
    """Which eigenvectors of the information are not those of a true maximum.

    Little curvature alone proves nothing: one far outlier gives that too. But at a true maximum
    the log-likelihood falls on both sides as the curvature says, and on the way to a limit at
    infinity it does not.
    """
    values, vectors = point.curvature
    flat = values < 1e-14 * max(values[-1], 1)
    reach = 0.01  # standard errors
    for index in np.flatnonzero(~flat & (values < 0.1)):
        step = reach * vectors[:, index] / np.sqrt(values[index])
        drops = point.loglik - np.array([objective.loglik(point.theta + s) for s in (step, -step)])
        flat[index] = not np.all(np.abs(drops / (reach**2 / 2) - 1) < 0.5)
    return np.asarray(flat)


def _matrix_problems(
    basis: OrthonormalBasis, parts: list[PartName], predictors: list[str]
) -> list[Problem]:
    where = f"{parts[0]} part: " if len(parts) == 1 else ""
    causes = [
        (Finding.CONSTANT, basis.constant, "no variation, and so no estimate, in"),
        (Finding.COLLINEAR, basis.collinear, "no separate estimates for the collinear"),
    ]
    return [
        Problem(finding, f"{where}{cause} {_listed(predictors, columns)}")
        for finding, columns, cause in causes
        if columns.any()
    ]


def _search_problems(found: Search) -> list[Problem]:
    problems = []
    if found.rival is not None:
        gap = found.best.point.loglik - found.rival
        text = f"another optimum is only {gap:.2f} lower in log-likelihood; a higher one may exist"
        problems.append(Problem(Finding.SEVERAL_OPTIMA, text))
    if not found.best.converged:
        problems.append(Problem(Finding.NOT_CONVERGED, "the log-likelihood is only a lower bound"))
    return problems


def _listed(predictors: list[str], chosen: Array) -> str:
    names = list(dict.fromkeys(name for name, on in zip(predictors, chosen, strict=True) if on))
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more
