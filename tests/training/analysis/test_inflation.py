"""Bayesian intervals keep their level when the family is wrong, and only then grow."""

import numpy as np
import pandas as pd
import pytest

from poissa.model.families.counts import Poisson
from poissa.model.latents import Latents
from poissa.training import Study, fit
from poissa.training.analysis.comparisons import average_comparisons
from poissa.training.data.dataset import make_dataset
from poissa.training.fitting.estimates.inflation import variance_inflation


@pytest.mark.parametrize(("ratio", "copies"), [(1, 1), (4, 1), (1, 3)])
def test_the_inflation_of_a_poisson_is_the_variance_over_the_mean(ratio, copies):
    rng, people = np.random.default_rng(0), np.repeat(np.arange(20_000), copies)
    days = rng.negative_binomial(1, 1 / 4, 20_000) if ratio > 1 else rng.poisson(3, 20_000)
    latents = Latents(np.full((1, len(people)), np.log(3)), np.full((1, 1, len(people)), 1e-5))
    jet = Poisson().jet(days[people], latents.mean)
    found = variance_inflation(jet.first, -jet.second, latents.covariance, people)
    assert found == pytest.approx(ratio * copies, rel=0.06)


def test_coin_flips_on_heavy_tailed_days_find_little():
    findings, study = [], Study(response="days")
    for seed in range(40):
        rng = np.random.default_rng(seed)
        days = np.minimum(rng.poisson(rng.lognormal(0, 1.6, 300)), 366)
        frame = pd.DataFrame({"days": days, "arm": np.tile(["a", "b"], 150)})
        model = fit(frame, study=study, model="poisson/linear")
        comparison = average_comparisons(model, make_dataset(frame, study)).summaries[0]
        (slope,) = (e for e in model.estimates if e.name.startswith("arm"))
        findings.append([comparison.low95 * comparison.high95 > 0, slope.low * slope.high > 0])
    assert (np.sum(findings, axis=0) <= 4).all()
