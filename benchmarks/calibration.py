"""On simulated cohorts: do the comparisons' intervals cover, and does noise get selected?"""

import argparse
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from poissa.training import Study
from poissa.training.analysis.comparisons import average_comparisons
from poissa.training.analysis.variables import chance_of_any_effect, select_variables
from poissa.training.data.dataset import make_dataset
from poissa.training.data.design import Design
from poissa.training.fitting.fitter import Fitter
from poissa.training.fitting.spec import parse_spec
from poissa.training.priors.hyperpriors import POOLED
from poissa.training.simulate import simulate_cohort

STUDY = Study(response="absence_days", id="employee_id")


def fitted(data, name):
    return Fitter(Design(data, STUDY.fitting, 0)).fit(parse_spec(name, STUDY.fitting)).model


def drawn_from_prior(model, rng):
    """The model with its linear variances, and then its effects, drawn from the default prior."""
    (component,) = model.components
    prior, question = POOLED["linear"].prior, model.encoding.question
    weights = []
    for basis, span in zip(component.bases, component.spans, strict=True):
        level = rng.normal(prior.mean, prior.mean_sd)
        variance = np.exp(rng.normal(level, prior.sd, question.max() + 1))[question]
        effects = rng.normal(0, np.sqrt(variance / basis.terms[1].variance))
        weights += [component.mean[span.start], *effects]
    truth = replace(component, mean=np.array(weights), covariance=0 * component.covariance)
    return replace(model, components=(truth,))


def coverage(runs):
    covered = {}
    for seed in range(runs):
        rng, data = np.random.default_rng(seed), make_dataset(simulate_cohort(541, seed), STUDY)
        truth = drawn_from_prior(fitted(data, "hurdle-negbin/linear"), rng)
        (component,) = truth.components
        latents = component.latents(truth.encoding.impute(data.answers.codes))
        cdf = component.family.pmf(latents, 366)[:, :-1].cumsum(axis=1)
        data = replace(data, y=(cdf < rng.random((len(cdf), 1))).sum(axis=1))
        true = average_comparisons(truth, data).summaries
        for name in ("hurdle-negbin/linear", "hurdle-negbin/matern52"):
            for found, known in zip(
                average_comparisons(fitted(data, name), data).summaries, true, strict=True
            ):
                hits = (
                    found.low95 <= known.mean <= found.high95,
                    found.low50 <= known.mean <= found.high50,
                )
                covered.setdefault((name, found.outcome), []).append(hits)
    for (name, outcome), hits in covered.items():
        wide, narrow = np.mean(hits, axis=0)
        print(f"{name}, {outcome}: 95% intervals cover {wide:.1%} and 50% intervals {narrow:.1%}")


def false_selection(runs):
    for name in ("hurdle-negbin/matern52", "negbin/linear", "ordinal/linear"):
        picked = []
        for seed in range(runs):
            data = make_dataset(simulate_cohort(541, seed), STUDY)
            data = replace(data, y=np.random.default_rng(seed).permutation(data.y))
            fitter, spec = (
                Fitter(Design(data, STUDY.fitting, 0)),
                parse_spec(name, STUDY.fitting),
            )
            model, any_effect = fitter.fit(spec).model, chance_of_any_effect(fitter, spec)
            selection = select_variables(model, average_comparisons(model, data), any_effect)
            picked.append(bool(selection.selected))
        print(f"{name}: with pure noise, selects a variable in {sum(picked)} of {runs} runs")


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--runs", type=int, default=60)
    runs = arguments.parse_args().runs
    with threadpool_limits(1):
        coverage(runs)
        false_selection(runs)
