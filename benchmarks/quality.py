"""Whether the default `train` claims no more than it knows, and what its stored form loses."""

from dataclasses import replace

import numpy as np
from scipy.stats import sem

from benchmarks.common import COLUMNS, mlpd, nhis, parser
from benchmarks.pmf_scores import pmf_scores
from poissa.registry.promotion import reasons_to_hold_back
from poissa.training import Study, fit, train
from poissa.training.data.dataset import make_dataset
from poissa.training.data.design import Design
from poissa.training.fitting.fitter import Fitter
from poissa.training.fitting.spec import parse_spec
from poissa.training.simulate import simulate_cohort, true_latents

STUDY = Study(**COLUMNS)


def scores_of(model, test):
    pmf = model.predict(test, pmf=True).filter(like="pmf_").to_numpy()
    return pmf_scores(pmf, test.absence_days.to_numpy())


def honesty(full, workers):
    gaps, coverage = [], []
    for seed in range(20):
        drawn = full.sample(541, random_state=seed)
        model, fresh = train(drawn, STUDY, workers=workers).model, full.drop(drawn.index)
        density, *_, pit = scores_of(model, fresh)
        gain = density.mean() - mlpd(replace(model, components=model.baseline), fresh)
        gaps.append(model.validation.cv_mlpd - model.validation.baseline_mlpd - gain)
        coverage.append(np.mean(np.abs(pit - 0.5) < 0.45))
    print(
        f"20 draws of 541: quoted gain less fresh gain {np.mean(gaps):+.4f} ± {sem(gaps):.4f}; 90% "
        f"intervals cover {np.mean(coverage):.1%} ({min(coverage):.1%} to {max(coverage):.1%})"
    )


def shuffled(small, full, workers):
    """With the days dealt out at random, no gain may be quoted and no version promoted."""
    champion, gains, promoted = train(full[:3000], STUDY, workers=workers).model, [], 0
    for seed in range(20):
        days = np.random.default_rng(seed).permutation(small.absence_days)
        model = train(small.assign(absence_days=days), STUDY, workers=workers).model
        gains.append(model.validation.gain)
        promoted += not reasons_to_hold_back(model, champion, same_table=False)
    print(
        f"20 shuffled responses: mean gain {np.mean(gains):+.4f}, largest {max(gains):+.4f}; "
        f"{promoted} promoted over a champion that gains {champion.validation.gain:+.4f}"
    )


def smooth_counts(workers):
    def simulated(rows, seed):
        cohort = simulate_cohort(rows, seed, missing=0).rename(columns={"employee_id": "person_id"})
        mean = np.exp(true_latents(cohort)[1] + 0.04 * cohort.deps_score - 0.5)
        days = np.random.default_rng(seed).negative_binomial(0.5, 0.5 / (0.5 + mean))
        return cohort.assign(absence_days=np.minimum(days, 366))

    fresh = simulated(10_000, 100)
    for rows, repeats in ((541, 8), (5000, 2)):
        frames = [simulated(rows, 101 + seed) for seed in range(repeats)]
        gaps = [
            mlpd(train(frame, STUDY, workers=workers).model, fresh)
            - mlpd(
                fit(frame, model="negbin/linear", fitting={"warp_skewed": False}, **COLUMNS), fresh
            )
            for frame in frames
        ]
        print(
            f"simulated NB, {rows} rows: default less true family "
            f"{np.mean(gaps):+.4f}, worst {min(gaps):+.4f}"
        )


def compact_form(small, rest):
    """With a point at every training row, the stored form is the exact GP."""
    for name in ("hurdle-negbin/matern52", "negbin/matern52"):
        study = STUDY.updated(fitting={"exact_rows": len(small)})
        exact = Design(make_dataset(small, study), study.fitting, 0)
        vars(exact)["inducing_points"] = exact.people_inputs
        models = {
            "exact": Fitter(exact).fit(parse_spec(name, study.fitting)).model,
            "exact, stored compactly": fit(small, model=name, study=study),
            "default": fit(small, model=name, study=STUDY),
        }
        print(name, {form: round(float(mlpd(model, rest)), 4) for form, model in models.items()})


def main():
    arguments = parser(__doc__, peers=False)
    cases = ["compact", "smooth", "honesty", "shuffled"]
    arguments.add_argument("--cases", nargs="+", choices=cases, default=cases)
    arguments.add_argument("--workers", type=int)
    options = arguments.parse_args()
    small, full, rest = nhis(options.data)
    runs = {
        "compact": lambda: compact_form(small, rest),
        "shuffled": lambda: shuffled(small, full, options.workers),
        "smooth": lambda: smooth_counts(options.workers),
        "honesty": lambda: honesty(full, options.workers),
    }
    for case in options.cases:
        runs[case]()


if __name__ == "__main__":
    main()
