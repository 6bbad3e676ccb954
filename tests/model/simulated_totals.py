"""A team's total by brute force: draw the weights, each unit's effect, and everyone's days."""

import numpy as np

from poissa.model.batch import Batch
from poissa.model.latents import Latents


def draw_days(family, f, max_days, rng):
    """(n,) days at the latent values f (L, n)."""
    pmf = family.pmf(Latents(f, np.zeros((len(f), *f.shape))), max_days)
    return (pmf[:, :-1].cumsum(axis=1) < rng.random(len(pmf))[:, None]).sum(axis=1)


def simulated_totals(model, frame, draws, unseen=None):
    """(draws,) totals. `unseen` names the column whose labels the model has not met."""
    rng, answers = np.random.default_rng(0), model.reader.read_table(frame)
    batch, n = Batch(model.questionnaire, model.encoding, answers), len(frame)
    counts = rng.multinomial(draws, [component.weight for component in model.components])
    totals = []
    for component, count in zip(model.components, counts, strict=True):
        latents = batch.latents(component)
        offset = batch.exposed(component, latents).mean - latents.mean
        for weights in component.draw_weights(count, rng).T:
            x = model.encoding.impute(answers.codes, rng)
            if unseen:
                # With no unit named, the effect is left out of the weights, for us to add.
                for _, term in component.group_effects:
                    if term.group_input >= 0:
                        x[:, term.group_input] = 0
            f, residual = component.latents_given(x, weights[:, None])
            f = f[..., 0] + offset
            for latent, term in component.group_effects if unseen else ():
                if term.group_input >= 0:
                    units, variance = frame[unseen].factorize()[0], term.covariance.item()
                    f[latent] += rng.normal(0, np.sqrt(variance), n)[units]
                    residual[latent] -= variance
            f += np.sqrt(np.maximum(residual, 0)) * rng.standard_normal(f.shape)
            days = draw_days(component.family, f, batch.max_days, rng)
            totals.append((days if batch.cap is None else np.minimum(days, batch.cap)).sum())
    return np.array(totals)
