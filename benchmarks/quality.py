"""How well the default `train` forecasts fresh rows, beside its peers, and how honest it is."""

from dataclasses import replace

import numpy as np
from scipy.stats import mannwhitneyu, sem

from benchmarks.common import COLUMNS, mlpd, nhis, parser, r_has, run_peer
from benchmarks.pmf_scores import pmf_scores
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


def against_peers(label, splits, options):
    found, long = {}, np.concatenate([test.absence_days >= 10 for _, test in splits])
    polr = ["polr"] if options.peers and r_has("MASS") else []
    for frame, test in splits:
        model = train(frame, STUDY, workers=options.workers).model
        print(f"  chose {model.name}, quoting {model.validation.cv_mlpd:.4f}")
        peers = (
            run_peer(options.peers, "quality_peers", frame, test, *polr) if options.peers else {}
        )
        for name, scores in ({"poissa": scores_of(model, test)} | peers).items():
            found.setdefault(name, []).append(scores)
    for name, pieces in found.items():
        density, ranked, chance, _ = np.concatenate(pieces, axis=1)
        auc = mannwhitneyu(chance[long], chance[~long]).statistic / long.sum() / (~long).sum()
        own = np.concatenate(found["poissa"], axis=1)[1]
        print(
            f"{label}, {name}: MLPD {density.mean():.4f}, AUC {auc:.4f}, "
            f"RPS {ranked.mean():.4f} (paired SE {sem(ranked - own):.4f})"
        )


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
        vars(exact)["points"] = exact.people_inputs
        models = {
            "exact": Fitter(exact).fit(parse_spec(name, study.fitting)).model,
            "exact, stored compactly": fit(small, model=name, study=study),
            "default": fit(small, model=name, study=STUDY),
        }
        print(name, {form: round(float(mlpd(model, rest)), 4) for form, model in models.items()})


def main():
    arguments = parser(__doc__)
    cases = ["compact", "fresh", "folds", "draws", "smooth", "honesty"]
    arguments.add_argument("--cases", nargs="+", choices=cases, default=cases)
    arguments.add_argument("--workers", type=int)
    options = arguments.parse_args()
    small, full, rest = nhis(options.data)
    folds = [(full[full.index % 5 != at], full[full.index % 5 == at]) for at in range(5)]
    drawn = [full.sample(541, random_state=100 + seed) for seed in range(10)]
    draws = [(frame, full.drop(frame.index)) for frame in drawn]
    runs = {
        "compact": lambda: compact_form(small, rest),
        "fresh": lambda: against_peers("541 rows, tested on the rest", [(small, rest)], options),
        "folds": lambda: against_peers("five folds of the full file", folds, options),
        "draws": lambda: against_peers("ten more draws of 541", draws, options),
        "smooth": lambda: smooth_counts(options.workers),
        "honesty": lambda: honesty(full, options.workers),
    }
    for case in options.cases:
        runs[case]()


if __name__ == "__main__":
    main()
