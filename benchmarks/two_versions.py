"""Ways to pick the erased person from two models, for a reader who knows everyone's answers.

Each gives every candidate a score, and the highest is the guess.
"""

import numpy as np

from poissa.model.batch import Batch


def guesses(before, after, frame):
    """For each way, the position in `frame` of the person whom it takes to be the erased one."""
    return {name: int(np.argmax(way(before, after, frame))) for name, way in WAYS.items()}


def _at_random(frame):
    return np.random.default_rng(0).random(len(frame))


def _codes(model, frame):
    return model.reader.read_table(frame).codes


def _inputs(model, frame):
    return model.encoding.impute(_codes(model, frame))


def _alignment(rows, change):
    """The cosine of each row with the change, after whitening the rows."""
    values, vectors = np.linalg.eigh(rows.T @ rows)
    whiten = vectors[:, values > 1e-9 * values[-1]] / np.sqrt(values[values > 1e-9 * values[-1]])
    return (rows @ whiten) @ (change @ whiten) / np.linalg.norm(rows @ whiten, axis=1)


def centres(before, after, frame):
    if before.encoding.centre.shape != after.encoding.centre.shape:
        return _at_random(frame)
    change = (before.encoding.centre - after.encoding.centre) / before.encoding.scale
    return _alignment(_inputs(before, frame), change)


def _mahalanobis(model, frame):
    x = _inputs(model, frame)
    return np.sum(x @ model.encoding.precision * x, axis=1)


def covariances_of_answers(before, after, frame):
    """Without the person, their answers are more unusual."""
    return _mahalanobis(after, frame) / _mahalanobis(before, frame)


def _latents(model, frame):
    batch = Batch(model.questionnaire, model.encoding, model.reader.read_table(frame))
    return batch.members(model.components)[0].latents


def covariances_of_weights(before, after, frame):
    """Without the person, the model is less sure at their answers."""
    return np.trace(_latents(after, frame).covariance) / np.trace(
        _latents(before, frame).covariance
    )


def drift_shares(before, after, frame):
    if before.drift is None:
        return _at_random(frame)
    marks, change = [], []
    for a, b, codes in zip(
        before.drift.questions, after.drift.questions, _codes(before, frame).T, strict=True
    ):
        if np.array_equal(a.edges, b.edges) and np.array_equal(a.of_level, b.of_level):
            marks.append(((a.assign(codes)[:, None] == np.arange(len(a))) - a.shares).T)
            marks[-1] *= ~np.isnan(codes)
            change.append(a.shares - b.shares)
    return _alignment(np.vstack(marks).T, np.concatenate(change))


def forecasts(before, after, frame):
    """A person moves all forecasts along their own column of the posterior covariance."""
    component, x = before.components[0], _inputs(before, frame)
    span = component.spans[0]
    features = component.bases[0].features(x)[0]
    columns = features @ component.covariance[span, span] @ features.T
    change = _latents(before, frame).mean[0] - _latents(after, frame).mean[0]
    columns -= columns.mean(axis=1, keepdims=True)
    return np.abs(columns @ change) / np.linalg.norm(columns, axis=1)


def own_days(before, after, frame):
    """With the person, their own days are more probable. This reader knows the days too."""
    days = frame[before.questionnaire.response.name].to_numpy()
    first, second = (m.log_scores(m.reader.read_table(frame), days)[0] for m in (before, after))
    return first - second


WAYS = {
    way.__name__.replace("_", " "): way
    for way in (
        centres,
        covariances_of_answers,
        covariances_of_weights,
        drift_shares,
        forecasts,
        own_days,
    )
}
