"""The shortcuts to the latents' moments, against the stored form's plain formulas."""

import gzip
from pathlib import Path

import numpy as np
import pytest

from poissa.model import load_model
from poissa.model.batch import Batch
from poissa.model.families import FAMILIES
from poissa.model.latents import Latents
from poissa.model.nodes import Nodes
from poissa.model.resets import Pairs, Resets, ResetUpdate
from poissa.model.terms import Process
from poissa.training import fit

STORED = ["negbin_neural", "negbin_exponential", "hazard_ranks+interactions", "groups", "dirichlet"]


@pytest.fixture(scope="module", params=[*STORED, "zinb/spline+sexp+matern52"])
def each_model(request, cohort, tmp_path_factory):
    if request.param not in STORED:
        few = cohort[["absence_days", "age", "bmi", "work_status"]][:150]
        return fit(few, response="absence_days", model=request.param, fitting={"points": 5})
    file = tmp_path_factory.mktemp("stored") / "model.json"
    packed = Path(__file__).with_name("stored") / f"{request.param}.json.gz"
    file.write_bytes(gzip.decompress(packed.read_bytes()))
    return load_model(file)


def plain_moments(component, x, z):
    """The (n, L) means at x, and the (n, L, L) covariances of the latents at x with those at z."""
    count = len(component.bases)
    features = np.zeros((2, len(x), count, len(component.mean)))
    omitted = component.own_covariance(x, z)
    for latent, (basis, span) in enumerate(zip(component.bases, component.spans, strict=True)):
        features[:, :, latent, span] = basis.features(x)[0], basis.features(z)[0]
        for term in basis.terms:
            if isinstance(term, Process):
                omitted[latent] += term.prior(x, z) - np.vecdot(term.features(x), term.features(z))
    covariance = features[0] @ component.covariance @ features[1].swapaxes(1, 2)
    return features[0] @ component.mean, covariance + np.eye(count) * omitted.T[:, None]


def test_an_update_for_one_answer_equals_the_plain_formula(each_model, cohort):
    model, frame = each_model, cohort.dropna()[:24].assign(team=[*range(11), None] * 2)
    codes = model.reader.read_table(frame).codes
    records, questions = (np.abs(codes - model.reference_codes) > 0).nonzero()
    reset = codes[records]
    reset[np.arange(len(reset)), questions] = model.reference_codes[questions]
    x, z = model.encoding.impute(codes), model.encoding.impute(reset)
    resets = Resets(model.encoding, model.reference_codes)
    pairs = Pairs(resets, x, records, resets.kinds(questions, codes[records, questions]))
    component = model.components[0]
    own = component.posterior.at(Nodes.complete(x), in_full=True)
    expected = [*plain_moments(component, z, z), plain_moments(component, z, x[records])[1]]
    for found in (
        ResetUpdate(component.posterior, resets).of(own, pairs),
        component.posterior.beside(own, Nodes.complete(z), records),
    ):
        for moment, plain in zip(found, expected, strict=True):
            np.testing.assert_allclose(moment, plain, atol=1e-9)


@pytest.mark.parametrize("share", [0.05, 0.2, 0.6])
def test_the_sketch_of_many_gaps_stays_close_to_the_average_over_all_nodes(model, cohort, share):
    frame = cohort[:150].mask(np.random.default_rng(0).random(cohort[:150].shape) < share)
    batch = Batch(model.questionnaire, model.encoding, model.reader.read_table(frame))
    (component,), nodes = model.components, batch.nodes
    mean, covariance = plain_moments(component, nodes.x, nodes.x)
    deviation = mean - nodes.repeat(nodes.average(mean))
    covariance = nodes.average(covariance + deviation[:, None] * deviation[..., None])
    plain = Latents(nodes.average(mean).T, covariance.T)
    found, expected = (
        component.family.expected_outcomes(each, 366) for each in (batch.latents(component), plain)
    )
    few = nodes.counts <= 3
    np.testing.assert_allclose(found[:, few], expected[:, few], rtol=1e-9)
    np.testing.assert_allclose(found, expected, rtol=0.01)


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("cap", [None, np.array([30, 30])])
def test_a_latent_that_is_not_a_number_spoils_only_its_own_outcomes(cap):
    days, _ = FAMILIES["poisson"].outcomes(np.array([[np.nan, 0.0]]), 366, cap)
    assert days == pytest.approx([np.nan, 1], nan_ok=True)
