from itertools import product

import numpy as np
import pytest
from scipy import signal, stats
from scipy.special import gammaln

from poissa.training.dirichlet.chain import Chain, DirichletPrior
from poissa.training.dirichlet.mixing import Mixing
from poissa.training.dirichlet.partitions import Partitions
from poissa.training.dirichlet.regression import Normal, PoissonData


def all_partitions(n):
    grown = (z for z in product(*(range(at + 1) for at in range(n))))
    return np.array([z for z in grown if all(z[i] <= max(z[:i]) + 1 for i in range(1, n))])


def together(labels):
    return labels[..., :, None] == labels[..., None, :]


def exact_posterior(y):
    """Pairwise probabilities and mean mass, with the mass and G0's centre integrated on grids."""
    f, mass = np.linspace(-9, 9, 361), np.linspace(0.005, 15, 1500)
    centre = f[:, None]
    of_mass = stats.gamma.pdf(mass, 2, scale=0.5) * np.exp(gammaln(mass) - gammaln(mass + len(y)))
    weights, masses, partitions = [], [], all_partitions(len(y))
    for z in partitions:
        evidence = stats.norm.pdf(f, 0, 1.5)
        for k in range(z.max() + 1):
            likelihood = stats.poisson.pmf(y[z == k, None], np.exp(f)).prod(axis=0)
            evidence = evidence * (stats.norm.pdf(f, centre, 1) @ likelihood) * (f[1] - f[0])
        joint = of_mass * mass ** (z.max() + 1) * np.exp(gammaln(np.bincount(z)).sum())
        weights.append(evidence.sum() * joint.sum())
        masses.append(joint @ mass / joint.sum())
    return np.average(together(partitions), 0, weights), np.average(masses, 0, weights)


@pytest.mark.parametrize(
    "reassign",
    [lambda c: c.reassign_in_turn(np.arange(4)), lambda c: c.reassign_together(moves=4)],
    ids=["algorithm 8", "blocked with split-merge"],
)
def test_each_update_alone_targets_the_exact_posterior(reassign):
    y = np.array([0, 1, 4, 7])
    counts = PoissonData(y.astype(float), np.ones((4, 1)), np.zeros(4))
    prior = DirichletPrior(Normal(np.zeros(1), np.ones(1)), np.full(1, 1.5))
    chain, draws = Chain(counts, prior, np.arange(4), np.random.default_rng(0)), []
    for _ in range(2500):
        chain.update_prior()
        reassign(chain)
        chain.update_coefficients()
        draws.append(chain.draw)
    pairwise, mass = exact_posterior(y)
    found = together(np.array([draw.labels for draw in draws])).mean(axis=0)
    assert found == pytest.approx(pairwise, abs=0.04)
    assert np.mean([draw.mass for draw in draws]) == pytest.approx(mass, rel=0.07)


@pytest.mark.parametrize("seed", range(4))
def test_summaries_match_the_whole_matrix_and_a_search_of_all_partitions(seed):
    rng = np.random.default_rng(seed)
    draws = np.where(rng.random((25, 7)) < 0.4, rng.integers(0, 4, (25, 7)), [0, 0, 0, 1, 1, 2, 2])
    matrix, found, above = together(draws).mean(axis=0), Partitions(draws), np.triu_indices(7, 1)
    p = matrix[above]

    def loss(labels):
        return ((together(labels)[above] - p) ** 2).sum()

    def pear(labels):
        pairs = together(labels)[above]
        chance = pairs.sum() * p.mean()
        return (pairs @ p - chance) / ((pairs.sum() + p.sum()) / 2 - chance)

    assert found.pairwise(np.arange(7)) == pytest.approx(matrix)
    assert loss(found.least_squares()) == pytest.approx(min(map(loss, draws)))
    assert loss(found.binder()) == pytest.approx(min(map(loss, all_partitions(7))))
    assert pear(found.max_pear()) == pytest.approx(max(map(pear, all_partitions(7))))
    confidence = found.confidence(np.array([0, 0, 0, 1, 1, 1, 2]))
    assert confidence[0] == pytest.approx(matrix[0, 1:3].mean()) and np.isnan(confidence[6])


def test_diagnostics_measure_autocorrelation_and_notice_a_chain_apart():
    trace = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).standard_normal((4, 5000)))
    mixing = Mixing.of({"it": trace})
    assert mixing.effective_draws["it"] == pytest.approx(trace.size * 0.2 / 1.8, rel=0.15)
    assert mixing.problem is None
    trace[0] += 3
    assert "it has R-hat" in Mixing.of({"it": trace}).problem
