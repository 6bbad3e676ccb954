"""How often a 95% interval finds an effect of a programme that a coin flip assigned.

Each run draws NHIS rows afresh. The share of false findings should be about 5%.
"""

import logging
from collections import defaultdict

import numpy as np
import pandas as pd

from benchmarks.common import COLUMNS, parser
from poissa.training import Study
from poissa.training.analysis.comparisons import average_comparisons
from poissa.training.data.design import Design
from poissa.training.fitting.fitter import Fitter
from poissa.training.fitting.spec import parse_spec
from poissa.training.fitting.training_data import dataset_for
from poissa.training.glm import fit_glms


def trial(full, seed, options):
    """The rows of one run, with the programme."""
    rng = np.random.default_rng(seed)
    frame = full.sample(options.rows // options.copies, random_state=rng)
    units = pd.factorize(frame[options.unit or "person_id"], use_na_sentinel=False)[0]
    chosen = rng.permutation(units.max() + 1) < options.share * (units.max() + 1)
    frame = frame.assign(programme=np.where(chosen[units], "yes", "no"))
    return pd.concat([frame] * options.copies, ignore_index=True)


def glm_findings(frame, study):
    table = fit_glms(frame, study)
    for name, fit in {**{fit.family: fit for fit in table.models}, "best": table.best}.items():
        for c in fit.coefficients:
            if c.term.predictor == "programme":
                part = c.part if name != "best" or c.part == "count" else "zero part"
                low, high = c.interval()
                yield f"glm {name}, {part}", low > 0 or high < 0
                yield f"glm {name}, {part}, model-based", abs(c.estimate) > 1.96 * c.se


def comparison_findings(frame, study, names):
    specs = [parse_spec(name, study.fitting) for name in names]
    data = dataset_for(frame, study, specs)
    fitter = Fitter(Design(data, study.fitting, 0))
    for spec in specs:
        model = fitter.fit(spec, estimates=True).model
        for c in average_comparisons(model, data).summaries:
            if c.question == "programme":
                yield f"{spec.name}, comparison of {c.outcome}", c.low95 > 0 or c.high95 < 0
        for e in model.estimates:
            if e.name.startswith("programme"):
                yield f"{spec.name}, {e.section}", e.low > 0 or e.high < 0


def main():
    arguments = parser(__doc__, peers=False)
    arguments.add_argument("--model", action="append", help="a Bayesian model, in place of glm")
    arguments.add_argument("--runs", type=int, default=300)
    arguments.add_argument("--rows", type=int, default=600)
    arguments.add_argument("--share", type=float, default=0.5, help="of people in the programme")
    arguments.add_argument("--copies", type=int, default=1, help="rows of each person")
    arguments.add_argument("--unit", help="assign whole groups of this column, and declare it")
    arguments.add_argument("--adjust", nargs="*", default=[], help="further predictors")
    options = arguments.parse_args()
    logging.disable()
    full = pd.read_csv(options.data / "nhis2017_workloss.csv")
    random = {options.unit: {}} if options.unit else {}
    study = Study(**COLUMNS, predictors=["programme", *options.adjust], random=random)
    findings = defaultdict(list)
    for seed in range(options.runs):
        frame = trial(full, seed, options)
        found = (
            comparison_findings(frame, study, options.model)
            if options.model
            else glm_findings(frame, study)
        )
        for name, excludes_zero in found:
            findings[name].append(excludes_zero)
    for name, runs in findings.items():
        print(f"{np.mean(runs):6.1%} of {len(runs)}  {name}")


if __name__ == "__main__":
    main()
