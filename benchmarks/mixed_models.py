"""Random effects and MCMC beside glmmTMB, JAGS and Laplace, and how their cost grows.

    python -m benchmarks.mixed_models DATA speed|scaling|jags|gp [--jags FILE]

DATA is the folder with the NHIS and jaw files. `speed` needs Rscript with glmmTMB on PATH.
Times are CPU seconds on one thread.
"""

import json
import logging
import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import numpy as np
import pandas as pd

from benchmarks.common import COLUMNS, mlpd, nhis, parser, r_has
from benchmarks.usage import timed
from poissa.training import fit
from poissa.training.inference.mcmc.targets import Collapsed

GROUPS = ["occupation", "industry"]
GLMMTMB = """
suppressMessages(library(glmmTMB))
d <- read.csv(commandArgs(TRUE)[1], stringsAsFactors = TRUE)
fixed <- setdiff(names(d), c("absence_days", "occupation", "industry"))
for (name in fixed) if (is.numeric(d[[name]])) d[[name]] <- c(scale(d[[name]]))
model <- reformulate(c(fixed, "(1 | occupation)", "(1 | industry)"), "absence_days")
time <- system.time(fit <- glmmTMB(model, d, family = nbinom2))
cat(time[1] + time[2], sqrt(unlist(VarCorr(fit)$cond)), sigma(fit))
"""


def speed(arguments):
    """Both fit the complete rows, with the 24 predictors as linear terms."""
    if not r_has("glmmTMB"):
        return
    predictors = [name for name in nhis(arguments.data)[0] if name not in COLUMNS.values()]
    frame = pd.read_csv(arguments.data / "nhis2017_workloss.csv")
    frame = frame[[*COLUMNS.values(), *predictors, *GROUPS]].dropna()
    with TemporaryDirectory() as folder:
        file = Path(folder, "rows.csv")
        frame.drop(columns=COLUMNS["id"]).to_csv(file, index=False)
        one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = ["Rscript", "-e", GLMMTMB, file]
        output = subprocess.run(command, env=one_thread, check=True, stdout=subprocess.PIPE).stdout
    theirs, *figures = map(float, output.split())
    print(
        f"{len(frame):,} rows. glmmTMB: {theirs:.2f} s; sds and dispersion {np.round(figures, 3)}"
    )
    settings = COLUMNS | {"random": {name: {} for name in GROUPS}}
    for name, fitting in (
        ("negbin/linear", {}),
        ("negbin/linear:gaussian", {"warp_skewed": False}),
    ):
        model, ours = timed(lambda n=name, f=fitting: fit(frame, model=n, fitting=f, **settings))
        found = {(own.section, own.name): own for own in model.estimates}
        figures = [found[f"Random effects: {group}", "sd of intercept"].mean for group in GROUPS]
        figures.append(found["Family parameters", "dispersion"].mean)
        print(f"{name}: {ours:.2f} s, {theirs / ours:.0f}x; {np.round(figures, 3)}")


def scaling(arguments):
    """Simulated teams of 12 people with two years each, and an effect for each team and person."""
    for teams in (250, 1000, 4000):
        rng, person = np.random.default_rng(0), np.repeat(np.arange(12 * teams), 2)
        frame = pd.DataFrame({"person": person, "team": person // 12})
        frame[["strain", "hours"]] = rng.standard_normal((len(frame), 2))
        own = rng.normal(0, 0.6, teams)[person // 12] + rng.normal(0, 0.5, 12 * teams)[person]
        rate = np.exp(0.8 + 0.4 * frame["strain"] + own)
        frame["days"] = np.minimum(rng.negative_binomial(2, 2 / (2 + rate)), 366)
        settings = {"response": "days", "id": "person", "random": {"team": {}, "person": {}}}
        model, seconds = timed(lambda f=frame, s=settings: fit(f, model="negbin/linear", **s))
        model.check()
        forecasting = timed(lambda f=frame, m=model: m.predict(f[:5000]))[1]
        print(
            f"{teams:,} teams, {len(frame):,} rows: {seconds:.2f} s, "
            f"{len(model.components[0].mean)} weights, {200 * forecasting:.0f} µs a forecast"
        )


def jags(arguments):
    """Each posterior mean's distance from JAGS's, in Monte Carlo standard errors of both."""
    reference = json.loads(arguments.jags.read_text())
    jaw = pd.read_csv(arguments.data / "jaw_bone_height.csv")
    vague = {"prior": "inverse-gamma", "shape": 0.1, "scale": 0.1}
    wishart = {"slopes": ["age"], "prior": "inverse-wishart", "degrees": 4, "scale": 1}
    names = {
        "sigma": "residual sd",
        "tau": "sd of intercept",
        "sd_intercept": "sd of intercept",
        "sd_slope": "sd of slope on age",
        "correlation": "correlation of intercept and slope on age",
        "icc": "intraclass correlation",
        "mu": "intercept",
        "slope": "age: per unit",
    }
    for key, random, noise in (
        ("one_way_half_cauchy", {"scale": 1}, {"scale": 1}),
        ("one_way_inverse_gamma", vague, vague),
        ("random_slopes_centred_age", wishart, vague),
        ("random_slopes_raw_age", wishart | {"centred": False}, vague),
    ):
        found, size = _jaw_posterior(jaw, random, noise)
        names["intercept"] = "intercept" if "raw" in key else "at the reference answers"
        print(f"{key}: {size:.0f} effective draws")
        for name, theirs in reference[key]["posterior"].items():
            mean, low, high = found[names.get(name, "first boy")]
            error = np.hypot(theirs["mcse"], theirs["sd"] / np.sqrt(size))
            z = (mean - theirs["mean"]) / error
            print(
                f"  {name}: {mean:.4g} [{low:.4g}, {high:.4g}] against {theirs['mean']:.4g} "
                f"[{theirs['q025']:.4g}, {theirs['q975']:.4g}], z {z:.1f}"
            )


def _jaw_posterior(jaw, random, noise):
    """No model stores one boy's height, so it is read from the draws on their way."""
    boy, draw = [], Collapsed.joint

    def watched(target, position, rng):
        joint = draw(target, position, rng)
        likelihood, (basis,) = target._evidence.space.build(position)
        effect, x = basis.terms[-1], target._evidence.x[3:4]  # the first boy at 9.5
        f = basis.features(x)[0][0] @ joint[: basis.width]
        f += effect.values[:, 3] @ joint[basis.width + effect.columns[:, 3]]
        boy.append(likelihood.centre + likelihood.scale * f)
        return joint

    with mock.patch.object(Collapsed, "joint", watched):
        model = fit(
            jaw,
            response="height_mm",
            id="boy",
            model=f"gaussian/{'linear' if 'slopes' in random else 'none'}:gaussian:mcmc",
            random={"boy": random},
            fitting={"noise": noise, "coefficient_sd": 1000, "intercept_sd": 1000},
        )
    found = {own.name: (own.mean, own.low, own.high) for own in model.estimates}
    found["first boy"] = (np.mean(boy), *np.quantile(boy, [0.025, 0.975]))
    return found, found["smallest effective sample size"][0]


def gp(arguments):
    """An exact NB GP on 100 people and three predictors, forecast for 3,000 others."""
    small, _, fresh = nhis(arguments.data)
    settings, fresh = COLUMNS | {"predictors": ["age", "bmi", "distress_k6"]}, fresh[:3000]
    tables = []
    for name in ("negbin/matern52", "negbin/matern52:mcmc"):
        model, seconds = timed(lambda name=name: fit(small[:100], model=name, **settings))
        tables.append(model.predict(fresh, pmf=True))
        sampler = {
            own.name: round(own.mean, 3) for own in model.estimates if own.section == "Sampler"
        }
        print(f"{name}: {seconds:.2f} s, MLPD {mlpd(model, fresh):.4f} {sampler or ''}")
    laplace, mcmc = tables
    for name, apart in {
        "total variation": np.abs(laplace.filter(like="pmf_") - mcmc.filter(like="pmf_")).sum(
            axis=1
        )
        / 2,
        "P(any absence)": np.abs(laplace.p_any - mcmc.p_any),
        "mean days, relative": np.abs(laplace.mean_days / mcmc.mean_days - 1),
    }.items():
        print(f"  {name}: {apart.mean():.3f} on average, {apart.max():.3f} at most")


if __name__ == "__main__":
    runs = {run.__name__: run for run in (speed, scaling, jags, gp)}
    options = parser(__doc__, peers=False)
    options.add_argument("run", choices=runs)
    options.add_argument("--jags", type=Path, help="JAGS's posterior summaries of the jaw models")
    logging.disable(logging.WARNING)
    chosen = options.parse_args()
    runs[chosen.run](chosen)
