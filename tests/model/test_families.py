"""One contract for every entry of FAMILIES. A new family needs only its SciPy reference here."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from poissa.model import load_model, save_model
from poissa.model.batch import capped
from poissa.model.exposure import exposure_offset
from poissa.model.families import FAMILIES
from poissa.model.families.bernoulli import Bernoulli
from poissa.model.families.gated import Hurdle
from poissa.model.latents import Latents
from poissa.model.response_kinds import kind_of
from poissa.model.team_sharing import Sharing
from poissa.training import fit

MAX_DAYS = 40  # low enough for the last day to hold real mass
DAYS = np.arange(MAX_DAYS + 1)
COUNTS = [name for name, family in FAMILIES.items() if kind_of(family).served]
CONTINUOUS = [name for name in FAMILIES if name not in COUNTS]
# The sd of every latent, and the correlation of every pair.
SPREADS = {"tiny": (1e-4, 0.0), "usual": (0.3, 0.0), "wide": (1.5, 0.0), "correlated": (0.6, 0.6)}


def responses(name):
    rng = np.random.default_rng(0)
    if name in CONTINUOUS:
        return 50 + 8 * rng.standard_t(4, 300)
    days = np.minimum(rng.negative_binomial(0.7, 0.1, 300), MAX_DAYS)
    return np.sign(days) if isinstance(FAMILIES[name], Bernoulli) else days


@cache
def shaped_parts(name):
    """With learned shapes, and parameters away from their defaults."""
    y = responses(name)
    parts = []
    for part in FAMILIES[name].parts(y, np.arange(len(y))):
        own = part.likelihood.with_shape(part.y, part.rows, MAX_DAYS)
        own = own.with_parameters({key: 1.3 * value for key, value in own.parameters.items()})
        parts.append(replace(part, likelihood=own))
    return parts


@cache
def shaped(name):
    return FAMILIES[name].with_parts([part.likelihood for part in shaped_parts(name)])


def random_latents(family, count):
    return np.random.default_rng(1).normal(0.3, 1.0, (family.latent_count, count))


def gaussian_latents(family, spread, count=3):
    sd, correlation = SPREADS[spread]
    one = sd**2 * (correlation + (1 - correlation) * np.eye(family.latent_count))
    return Latents(random_latents(family, count), np.repeat(one[..., None], count, axis=2))


def negbin(y, log_mean, r):
    return stats.nbinom.pmf(y, r, r / (r + np.exp(log_mean)))


def compound(family, y, f):
    total = stats.poisson.pmf(0, np.exp(f[0])) * (y == 0)
    for spells in range(1, y.max() + 1):
        length = negbin(y - spells, np.log(spells * family.extra_days), spells * family.spell_shape)
        total = total + stats.poisson.pmf(spells, np.exp(f[0])) * length
    return total


def ordinal(family, y, f):
    cuts = np.r_[-np.inf, family.stretch * family.cuts, np.inf]
    upper, lower = (cuts.take(y - family.lowest + step, mode="clip") for step in (1, 0))
    return expit(upper - f[0]) - expit(lower - f[0])


def hazard(family, y, f):
    loadings, logits = np.log(family.bends[:5]), np.log(family.bends[5:])
    chance, band = family.within[y], family.band[y]
    for index, contrasts in enumerate(family.contrasts.T):
        level = family.loading[index] * np.exp(loadings @ contrasts[:5]) * f[0]
        deviations = contrasts[0] * f[1] + family.slope[index] * f[2]
        onward = expit(family.logits[index] + logits @ contrasts + level + deviations)
        chance = chance * np.select([band > index, band == index], [onward, 1 - onward], 1)
    return chance


def hurdle(family, y, f):
    split = 1 + (family.below.latent_count if family.below else 0)
    below = reference(family.below, y, f[1:split]) if family.below else y == 0
    return expit(-f[0]) * below + expit(f[0]) * reference(family.above, y, f[split:])


REFERENCES = {
    "Bernoulli": lambda family, y, f: stats.bernoulli.pmf(y, expit(f[0])),
    "Probit": lambda family, y, f: stats.bernoulli.pmf(y, stats.norm.cdf(f[0])),
    "Poisson": lambda family, y, f: stats.poisson.pmf(y, np.exp(f[0])),
    "NegativeBinomial": lambda family, y, f: negbin(y, f[0], family.dispersion),
    "VaryingNegativeBinomial": lambda family, y, f: negbin(y, f[0], np.exp(f[1])),
    "CompoundPoisson": compound,
    "Ordinal": ordinal,
    "Hazard": hazard,
    "Hurdle": hurdle,
    "ZeroTruncated": lambda family, y, f: (
        (y > 0) * reference(family.count, y, f) / (1 - reference(family.count, 0 * y, f))
    ),
    "ZeroInflated": lambda family, y, f: (
        expit(f[0]) * (y == 0) + expit(-f[0]) * reference(family.count, y, f[1:])
    ),
    "Gaussian": lambda family, y, f: stats.norm.pdf(
        y, family.centre + family.scale * f[0], family.scale * family.noise_sd
    ),
    "VaryingGaussian": lambda family, y, f: stats.norm.pdf(
        y, family.centre + family.scale * f[0], family.scale * np.exp(f[1])
    ),
    "StudentT": lambda family, y, f: stats.t.pdf(
        y, family.degrees, family.centre + family.scale * f[0], family.scale * family.noise_scale
    ),
}


def reference(family, y, f):
    return REFERENCES[type(family).__name__](family, y, f)


def pmf_at(family, f):
    """(m, MAX_DAYS + 1) from the density alone."""
    head = np.exp(family.log_density(DAYS[:-1], f[..., None]))
    return np.column_stack([head, 1 - head.sum(axis=1)])


def outcomes_of(pmf):
    return np.array([pmf @ DAYS, 1 - pmf[:, 0]])


def spells_implied_by(chance):
    return -np.log1p(-chance)


def dense_rule(latents, row, fineness=81):
    """Nodes (L, q) and weights of a dense product rule."""
    count = len(latents.mean)
    if count <= 3:
        line = np.linspace(-5.5, 5.5, (1001, fineness, 41)[count - 1])
        weights = stats.norm.pdf(line)
    else:
        line, weights = np.polynomial.hermite_e.hermegauss(10)
    chosen = np.array(list(product(range(len(line)), repeat=count))).T
    root = np.linalg.cholesky(latents.covariance[..., row])
    weights = weights[chosen].prod(axis=0)
    return latents.mean[:, [row]] + root @ line[chosen], weights / weights.sum()


@pytest.mark.parametrize("name", FAMILIES)
def test_density_matches_an_independent_one(name):
    family, y = shaped(name), responses(name)
    f = random_latents(family, len(y))
    assert np.exp(family.log_density(y, f)) == pytest.approx(reference(family, y, f), 1e-7, 1e-300)


@pytest.mark.parametrize("name", FAMILIES)
def test_parts_multiply_to_the_density(name):
    family, y = shaped(name), responses(name)
    f, total, start = random_latents(family, len(y)), np.zeros(len(y)), 0
    for part in shaped_parts(name):
        own = f[start : start + part.likelihood.latent_count, part.rows]
        total[part.rows] += part.likelihood.jet(part.y, own).value
        start += len(own)
    assert total == pytest.approx(family.log_density(y, f))


@pytest.mark.parametrize("name", FAMILIES)
def test_jets_match_finite_differences(name):
    for part in shaped_parts(name):
        own, y = part.likelihood, part.y
        f, count = random_latents(own, len(y)), own.latent_count
        jet, plain = own.jet(y, f, parameters=True), own.jet(y, f)
        assert plain.third == pytest.approx(jet.third[:, :, :count])
        assert plain.second == pytest.approx(jet.second[:count, :count])
        assert plain.first == pytest.approx(jet.first[:count])
        for variable, step in enumerate(1e-5 * np.eye(count + len(own.parameters))):
            above, below = (moved_jet(own, y, f, each) for each in (step, -step))
            for analytic, change in (
                (jet.first[variable], above.value - below.value),
                (jet.second[:, variable], above.first - below.first),
                (jet.third[:, :, variable], (above.second - below.second)[:count, :count]),
            ):
                np.testing.assert_allclose(analytic, change / 2e-5, 1e-5, 1e-6)


def moved_jet(likelihood, y, f, step):
    factors = np.exp(step[len(f) :])
    values = {
        key: v * by for (key, v), by in zip(likelihood.parameters.items(), factors, strict=True)
    }
    return likelihood.with_parameters(values).jet(y, f + step[: len(f), None], parameters=True)


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("name", COUNTS)
def test_pmf_matches_dense_quadrature(name, spread):
    family = shaped(name)
    latents = gaussian_latents(family, spread, 2)
    pmf = family.pmf(latents, MAX_DAYS)
    assert pmf.min() >= 0
    assert pmf.sum(axis=1) == pytest.approx(1, abs=1e-9)
    # Behind a correlated gate, the other latents are matched in two moments only.
    tolerance = 1e-3 if family.latent_count > 2 or spread == "correlated" else 1e-4
    for row in range(len(latents)):
        nodes, weights = dense_rule(latents, row)
        assert pmf[row] == pytest.approx(weights @ pmf_at(family, nodes), abs=tolerance)


@pytest.mark.parametrize("name", COUNTS)
def test_a_record_gets_the_same_pmf_alone_as_among_others(name):
    family = shaped(name)
    latents = gaussian_latents(family, "correlated", 4)
    latents = Latents(latents.mean, latents.covariance * np.array([1e-6, 0.1, 1, 5]))
    alone = [family.pmf(latents.take([row]), MAX_DAYS)[0] for row in range(4)]
    assert family.pmf(latents, MAX_DAYS) == pytest.approx(np.array(alone), abs=1e-12)


@pytest.mark.parametrize("level", [-30, 30])
@pytest.mark.parametrize("name", COUNTS)
def test_extreme_latents_still_give_a_distribution(name, level):
    family = shaped(name)
    latents = gaussian_latents(family, "usual").shifted(level)
    pmf = family.pmf(latents, MAX_DAYS)
    assert pmf.min() >= 0
    assert pmf.sum(axis=1) == pytest.approx(1, abs=1e-6)
    assert family.expected_outcomes(latents, MAX_DAYS) == pytest.approx(outcomes_of(pmf), abs=0.01)


@pytest.mark.parametrize("cap", [None, np.array([1, 7, MAX_DAYS])], ids=["free", "capped"])
@pytest.mark.parametrize("name", COUNTS)
def test_outcomes_agree_with_the_pmf(name, cap):
    family = shaped(name)
    f = random_latents(family, 3)
    exact = outcomes_of(capped(pmf_at(family, f), cap))
    assert family.outcomes(f, MAX_DAYS, cap) == pytest.approx(exact, rel=2e-3)
    for spread in SPREADS:
        latents = gaussian_latents(family, spread)
        averaged = outcomes_of(capped(family.pmf(latents, MAX_DAYS), cap))
        tolerance = 0.015 if spread == "wide" else 2e-3
        assert family.expected_outcomes(latents, MAX_DAYS, cap) == pytest.approx(
            averaged, tolerance
        )


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_forecasts_match_quadrature_and_samples(name, spread):
    family, rng, draws = shaped(name), np.random.default_rng(3), 40_000
    latents = gaussian_latents(family, spread, 1)
    forecast = family.predictive(latents)
    nodes, weights = dense_rule(latents, 0, 601 if spread == "wide" else 81)
    for y in (forecast.mean + size * family.scale for size in (-3, 0.3, 2)):
        density = weights @ reference(family, y, nodes)
        assert np.exp(forecast.log_density(y)) == pytest.approx(density, rel=5e-3)
    mean, sd = family.outcomes(nodes, MAX_DAYS)
    assert forecast.mean == pytest.approx(weights @ mean)
    assert forecast.sd**2 == pytest.approx(weights @ (sd**2 + (mean - forecast.mean) ** 2), 0.01)
    expected = family.expected_outcomes(latents, MAX_DAYS)[:, 0]
    assert expected == pytest.approx([weights @ mean, weights @ sd], rel=1e-3)
    f = rng.multivariate_normal(latents.mean[:, 0], latents.covariance[..., 0], draws).T
    mean, sd = family.outcomes(f, MAX_DAYS)
    drawn = rng.normal(mean, sd)
    if name == "student-t":
        drawn = mean + family.scale * family.noise_scale * rng.standard_t(family.degrees, draws)
    for level in (0.01, 0.3, 0.5, 0.95):
        error = np.sqrt(level * (1 - level) / draws)
        assert np.mean(drawn < forecast.quantile(level)) == pytest.approx(level, abs=4 * error)


def test_student_forecast_keeps_its_far_tail():
    family = replace(FAMILIES["student-t"], extra_degrees=0.1)
    forecast = family.predictive(Latents(np.zeros((1, 3)), np.zeros((1, 1, 3))))
    y, exact = np.array([0, 30, 1e8]), stats.t(2.1, scale=family.noise_scale)
    assert forecast.log_density(y) == pytest.approx(exact.logpdf(y), abs=1e-5)
    assert forecast.sd == pytest.approx(exact.std())


@pytest.mark.parametrize("name", COUNTS)
def test_exposure_scales_expected_days(name):
    family, ratios = shaped(name), np.array([0.25, 0.5, 1, 1.5])
    one = gaussian_latents(family, "usual", 1)
    # Low enough that neither the last day nor a chance of 1 is in the way.
    latents = Latents(0 * one.mean - 1, one.covariance).take([0] * len(ratios))
    any_only = isinstance(family, Bernoulli)
    slopes = family.exposure_loading if name == "hazard" else None  # it is never stored without
    offset = exposure_offset(family, latents, np.log(ratios), 1 if any_only else MAX_DAYS, slopes)
    days, chance = outcomes_of(family.pmf(latents.shifted(offset), MAX_DAYS))
    amount = spells_implied_by(chance) if any_only else days
    assert amount / amount[2] == pytest.approx(ratios, rel=0.03)
    assert (np.diff(chance) > 0).all()


@cache
def fitted(name):
    """To simulated spells of absence, whose number is proportional to the days at work."""
    rng, rows = np.random.default_rng(4), 500
    frame = pd.DataFrame({"strain": rng.normal(size=rows), "at_work": rng.uniform(60, 300, rows)})
    spells = rng.poisson(frame.at_work / 500 * np.exp(0.5 * frame.strain))
    frame["days"] = np.minimum(spells + rng.poisson(spells * rng.gamma(0.6, 8, rows)), 60)
    exposure = {"exposure": "at_work", "exposure_in_days": True}
    return fit(frame, response="days", model=f"{name}/linear", max_days=150, **exposure), frame


@pytest.mark.parametrize("name", COUNTS)
def test_a_fit_with_exposure_is_proportional_and_capped(name):
    model, frame = fitted(name)
    at_work = np.array([3, 70, 140, 280])
    table = model.predict(pd.DataFrame({"strain": -0.5, "at_work": at_work}), pmf=True)
    any_only = model.questionnaire.response.any_only
    amount = (spells_implied_by(table.p_any) if any_only else table.mean_days).to_numpy()
    assert amount[1:] / amount[2] == pytest.approx(at_work[1:] / 140, rel=0.06)
    assert (np.diff(table.p_any) > 0).all()
    pmf = table.filter(like="pmf_").to_numpy()
    assert pmf.sum(axis=1) == pytest.approx(1)
    assert not pmf[0, 4:].any()
    if name != "poisson":  # which cannot have so many zeros
        assert model.predict(frame).p_any.mean() == pytest.approx(np.mean(frame.days > 0), abs=0.04)


@pytest.mark.parametrize("name", COUNTS)
def test_effects_and_teams_agree_with_forecasts(name):
    model, frame = fitted(name)
    own, usual = 1.5, model.reference_codes[0]
    table = model.predict(pd.DataFrame({"strain": [own, usual], "at_work": 25}), effects=True)
    effect = [table[f"effect_p_any{end}.strain"][0] for end in ("_low", "", "_high")]
    assert effect == sorted(effect)
    assert effect[1] == pytest.approx(table.p_any[0] - table.p_any[1], rel=0.01)
    if model.questionnaire.response.any_only:
        return
    change = table.mean_days[0] - table.mean_days[1]
    assert table["effect_days.strain"][0] == pytest.approx(change, rel=0.01)
    team = replace(model, sharing=Sharing(0, 0)).predict_team(frame[:20])
    independent = np.sqrt(np.sum(model.predict(frame[:20]).sd_days ** 2))
    assert 0.93 * independent < team.sd_days < 1.15 * independent


@pytest.mark.parametrize("name", COUNTS)
def test_storage_round_trip(name, tmp_path):
    model, frame = fitted(name)
    save_model(model, tmp_path / "model.json")
    loaded = load_model(tmp_path / "model.json")
    pd.testing.assert_frame_equal(
        loaded.predict(frame[:5], pmf=True), model.predict(frame[:5], pmf=True), check_exact=True
    )
    assert loaded.estimates == model.estimates


@pytest.mark.parametrize("name", COUNTS)
def test_every_parameter_is_reported(name):
    model, _ = fitted(name)

    def parameters(family):
        if isinstance(family, Hurdle):
            return [v for branch in family.branches if branch for v in parameters(branch)]
        return list(family.reported.values())

    listed = [each.mean for each in model.estimates if each.section.startswith("Family parameters")]
    assert listed == parameters(model.components[0].family)
