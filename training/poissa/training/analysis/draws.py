"""Posterior draws of expected outcomes, with the same draws for any inputs."""

import numpy as np

from poissa.model import Model
from poissa.model.arrays import Array
from poissa.model.groups import averaged_outcomes

DRAWS = 400


class OutcomeDraws:
    def __init__(self, model: Model, seed: int, count: int = DRAWS) -> None:
        self._rng = np.random.default_rng(seed)
        self._max_days = model.questionnaire.response.max_days
        ends = np.rint(count * np.cumsum([0, *(c.weight for c in model.components)])).astype(int)
        self._weights = [
            (component, component.draw_weights(share, self._rng))
            for component, share in zip(model.components, np.diff(ends), strict=True)
            if share
        ]
        self._of_family = model.components[0].family.outcome_names
        self.outcomes = model.kind.outcomes(model.components)

    def at(self, x: Array) -> Array:
        """(outcomes, m, k, draws) at x (m, k, d): k variations on each of m people.

        A person's variations share the part of the latent that the features leave out.
        """
        people, variations, width = x.shape
        pieces = []
        for component, weights in self._weights:
            rows = x.reshape(people * variations, width)
            f, residual = component.latents_given(rows, weights)
            f, personal = (
                f.reshape(len(f), people, variations, -1),
                component.own_covariance(rows, rows),
            )
            residual = np.maximum(residual - personal, 0)
            if residual.any():
                noise = self._rng.standard_normal((len(f), people, 1, f.shape[-1]))
                f += np.sqrt(residual).reshape(*f.shape[:-1], 1) * noise
            personal = personal.reshape(*f.shape[:-1], 1)
            pieces.append(averaged_outcomes(component.family, f, personal, self._max_days))
        values = dict(zip(self._of_family, np.concatenate(pieces, axis=-1), strict=True))
        if "days_if_any" in self.outcomes:
            values["days_if_any"] = values["days"] / np.maximum(values["any"], 1e-12)
        return np.array([values[outcome] for outcome in self.outcomes])


def inputs_with(model: Model, x: Array, question: int, codes: Array) -> Array:
    """(m, k, d) the inputs x (m, d) with one question's answer set to each of k codes."""
    answers = np.tile(model.reference_codes, (len(codes), 1))
    answers[:, question] = codes
    changed = model.encoding.question == question
    return np.where(changed, model.encoding.encode(answers), x[:, None])
