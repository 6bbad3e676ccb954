"""Learning the encoding: which inputs there are, their scale, and their joint Gaussian."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from poissa.model.arrays import Array
from poissa.model.encoding import GROUP, VALUE, Encoding, missing_values
from poissa.model.history.features import OBSERVED
from poissa.model.privacy import (
    MIN_PEOPLE,
    coarsen,
    common_classes,
    enough_people,
)
from poissa.model.questionnaire import OTHER, Question
from poissa.text import fold
from poissa.training.data.dataset import Dataset
from poissa.training.study import FittingSettings

_OFTEN_MISSING = 0.1  # of a register's rows


def learn_encoding(data: Dataset, settings: FittingSettings) -> Encoding:
    """The inputs that number groups come last, and tell nothing about the others."""
    encoding, groups = _of_predictors(data, settings), data.dependence.group_questions
    if not groups:
        return encoding
    zeros = np.zeros(len(groups))
    return replace(
        encoding,
        question=np.append(encoding.question, groups),
        level=np.append(encoding.level, [GROUP] * len(groups)),
        knee=np.append(encoding.knee, zeros),
        centre=np.append(encoding.centre, zeros),
        scale=np.append(encoding.scale, zeros + 1),
        precision=block_diag(encoding.precision, 1e-18 * np.eye(len(groups))),
    )


def encoding_notes(data: Dataset, encoding: Encoding) -> tuple[str, ...]:
    """Tells the analyst which answers the model could not learn from."""
    few, notes = f"fewer than {MIN_PEOPLE} people", []
    for index, question in enumerate(data.questionnaire.questions):
        rare = [question.levels[level] for owner, level in encoding.unlearned if owner == index]
        rare = [
            '"other" (its rare answers together)' if level == OTHER else level for level in rare
        ]
        if index not in encoding.question:
            notes.append(f"{question.name} is given no effect, because it would single out {few}.")
        elif rare:
            notes.append(
                f"{question.name}: the answer {' or '.join(rare)} counts as missing, "
                f"because {few} whom the model learns from gave it."
            )
    return tuple(notes)


def _of_predictors(
    data: Dataset, settings: FittingSettings, dropped: tuple[int, ...] = ()
) -> Encoding:
    questions, codes = data.questionnaire.questions, data.answers.codes
    inputs, unlearned = [], []
    for index, question in enumerate(questions):
        if index in (*data.dependence.group_questions, *dropped):
            continue
        levels, rare = _learnable_inputs(question, codes[:, index], data.people)
        inputs += [(index, level) for level in levels]
        unlearned += [(index, level) for level in rare]
    source, level = np.array(inputs, dtype=int).reshape(-1, 2).T
    straight = data.dependence.slope_questions if settings.warp_skewed else set(source)
    numeric = [index not in straight and questions[index].kind == "numeric" for index in source]
    plain = Encoding(
        question=source,
        level=level,
        knee=np.array(
            [
                _knee(codes[:, index]) if warp else 0.0
                for index, warp in zip(source, numeric, strict=True)
            ]
        ),
        centre=np.zeros(len(source)),
        scale=np.ones(len(source)),
        precision=np.eye(len(source)),
        unlearned=np.array(unlearned, dtype=int).reshape(-1, 2),
    )
    if not inputs:
        return plain
    x = plain.encode(codes)
    centre, sd = np.nanmean(x, axis=0), np.nanstd(x, axis=0)
    mean, covariance = gaussian_em((x - centre) / sd)
    # Kahilakoski (2011), Table 1.
    scale = sd * np.sqrt(covariance.diagonal() * len(x) / (len(x) - 1))
    scale *= 2 if settings.standardisation.startswith("2sd") else 1
    if settings.standardisation.endswith("nonbinary"):
        scale[[questions[index].kind == "binary" for index in source]] = 1.0
        # Then any two levels of a category lie 1 apart, as a binary item's do.
        scale[level != VALUE] = np.sqrt(2)
    if settings.standardisation == "none":
        scale[:] = 1.0
    precision = np.linalg.inv(covariance) * np.outer(scale / sd, scale / sd)
    encoding = replace(plain, centre=centre + sd * mean, scale=scale, precision=precision)
    if OBSERVED in map(fold, (*data.questionnaire.names, *data.questionnaire.unused)):
        often = np.flatnonzero(np.isnan(x).mean(axis=0) >= _OFTEN_MISSING)
        encoding = replace(
            encoding, often_missing=tuple(often.tolist()) if settings.imputations == 1 else ()
        )
    revealing = _first_revealing_input(encoding.impute(codes) * (scale / sd), data.people)
    if revealing is None:
        return encoding
    return _of_predictors(data, settings, (*dropped, int(source[revealing])))


def _first_revealing_input(x: Array, people: Array) -> int | None:
    """An input that the earlier ones give for all but a few people, such as a near copy of one.

    Its covariances, less theirs, would be those few people's answers. `x` is standardised.
    """
    n, d = x.shape
    # The Cholesky factor takes from each column what the earlier ones explain.
    factor = np.linalg.cholesky(x.T @ x + 1e-9 * n * np.eye(d))
    residuals = np.abs(solve_triangular(factor, x.T, lower=True)) * factor.diagonal()[:, None]
    # With too few rows to spare, every residual is concentrated.
    for index, residual in enumerate(residuals[: max(n - 3 * MIN_PEOPLE, 0)]):
        if residual.max() > 0.5 and not enough_people(people[residual > 0.2 * residual.max()]):
            return index
    return None


def _learnable_inputs(
    question: Question, codes: Array, people: Array
) -> tuple[list[int], list[int]]:
    """The inputs that a question gets, and its levels that are too rare to learn from.

    An input that sets a few people apart would give their other answers away, through its
    covariances with the other inputs.
    """
    answered = ~np.isnan(codes)
    codes, people = codes[answered], people[answered]
    if question.kind in ("binary", "categorical"):
        common = common_classes(codes, people, len(question.levels))
        rare = np.flatnonzero(~common).tolist()
        if common.sum() < 2:
            return [], []
        return (np.flatnonzero(common).tolist() if len(common) > 2 else [VALUE]), rare
    if not len(codes):
        return [], []
    unusual = codes != np.quantile(codes, 0.5, method="lower")
    return [VALUE] * (enough_people(people[unusual])), []


def _knee(codes: Array) -> float:
    """For a right-skewed amount, where its scale should turn from linear to logarithmic."""
    values = codes[~np.isnan(codes)]
    standard = (values - values.mean()) / values.std()
    if values.min() < 0 or np.mean(standard**3) < 1.5:
        return 0.0
    typical = float(np.median(values[values > 0])) / 2
    return coarsen(typical, 10 * typical) or coarsen(typical, typical)


def gaussian_em(x: Array, tolerance: float = 1e-3) -> tuple[Array, Array]:
    """The mean and covariance of roughly standard x with NaNs (Kahilakoski 2011, section 8.2.1).

    A few imaginary uncorrelated rows keep the covariance invertible for the indicators of a
    category, and when there are more inputs than rows.
    """
    n, d = x.shape
    imaginary = max(1 + d / 4, n / 1000)
    mean, covariance = np.zeros(d), np.eye(d)
    # Each step only improves the fit, so stopping at the limit still leaves a usable Gaussian.
    for _ in range(100):
        filled, uncertainty = x - mean, np.zeros(d * d)
        for missing in missing_values(filled, np.linalg.inv(covariance)):
            filled[missing.rows[:, None], missing.columns] = missing.mean
            columns = missing.columns[: len(missing.covariance)]
            cells = columns[:, :, None] * d + columns[:, None, :]
            rows_each = len(missing.rows) / len(columns)
            uncertainty += rows_each * np.bincount(cells.ravel(), missing.covariance.ravel(), d * d)
        shift = filled.mean(axis=0)
        scatter = filled.T @ filled - n * np.outer(shift, shift) + uncertainty.reshape(d, d)
        previous, covariance = covariance, (scatter + imaginary * np.eye(d)) / (n + imaginary)
        mean = mean + shift
        if max(np.abs(shift).max(), np.abs(covariance - previous).max()) < tolerance:
            break
    return mean, covariance
