"""What inviting 8% reaches on held-out rows, checked against a plain calculation in pandas.

With --coverage, also how often the intervals hold in samples from a large simulated cohort.
"""

import numpy as np
import pandas as pd

from benchmarks.common import COLUMNS, parser
from poissa.invitations import Capacity, Risk
from poissa.training import fit, train
from poissa.training.evaluation import held_out_evidence
from poissa.training.evaluation.invitations import InvitationPlan, judge_invitations
from poissa.training.evaluation.rows import ScoredRows
from poissa.training.simulate import simulate_cohort

SHARE = 0.08


def plainly(score, days):
    """Sensitivity, predictive value and number to invite at 10 and 30 days; the share of days."""
    places = int(SHARE * len(score))
    cutoff = score.nlargest(places).iloc[-1]
    above, tied = score > cutoff, score == cutoff
    invited = above + tied * (places - above.sum()) / tied.sum()
    figures = []
    for threshold in (10, 30):
        hits = invited[days >= threshold].sum()
        figures += [hits / (days >= threshold).sum(), hits / places, places / hits]
    return np.array([*figures, invited @ days / days.sum()])


def intervals(reach):
    cases = ((c.sensitivity, c.predictive_value, c.number_to_invite) for c in reach.cases[-2:])
    return [*(each for case in cases for each in case), reach.share_of_days]


def compare(name, frame, **settings):
    training = train(frame, **COLUMNS, workers=1, **settings)
    found = held_out_evidence(training.held_out).invitations
    held_out = (p.model.predict(frame.iloc[p.data.positions]) for p in training.held_out)
    risk = pd.concat(held_out)["p_ge_30"].round(11)
    days = np.floor(frame.absence_days + 0.5)[risk.index]
    print(f"{name}: {training.model.name}, {found.invited} of {len(risk)} invited")
    rules = ("model", risk), ("last_year", frame.get("previous_absence_days")), ("gain", None)
    for rule, score in rules:
        if reach := getattr(found, rule):
            shown = intervals(reach)
            print(f"  {rule}:", *(f"{i.value:.3f} ({i.low:.3f}, {i.high:.3f})" for i in shown))
            if score is not None:
                gaps = plainly(score[risk.index], days) - [each.value for each in shown]
                print(f"    largest difference from pandas: {np.nanmax(np.abs(gaps)):.1e}")
    print("  invited:", *(f"{rate.column} {rate.group} {rate.rate:.1%};" for rate in found.rates))


def coverage(samples=300, size=3000):
    model = fit(simulate_cohort(1000), response="absence_days", model="hurdle-negbin/linear")
    everyone = simulate_cohort(200_000, seed=1)
    risk, days = model.predict(everyone)["p_ge_30"], everyone.absence_days
    truth, rng, held = plainly(risk, days), np.random.default_rng(0), []
    for seed in range(samples):
        rows = rng.integers(len(days), size=size)
        capacity, risks = Capacity(100 * SHARE, percent=True), risk.to_numpy()[rows]
        plan = InvitationPlan(capacity, Risk(), risks, None, 0 * rows, ())
        scored = ScoredRows(days.to_numpy()[rows], np.arange(size), None, None, None)
        found = intervals(judge_invitations(plan, scored, (10, 30), True, (), seed).model)
        ends = np.array([(each.low, each.high) for each in found]).T
        held.append(np.where(np.isnan(ends[0]), np.nan, (ends[0] <= truth) & (truth <= ends[1])))
    print("95% intervals held:", np.nanmean(held, axis=0).round(3))


if __name__ == "__main__":
    arguments = parser(__doc__, peers=False)
    arguments.add_argument("--coverage", action="store_true")
    given = arguments.parse_args()
    illinois = pd.read_csv(given.data / "illinois_sick_leave.csv")
    compare("Illinois", illinois)
    shuffled = np.random.default_rng(0).permutation(illinois.absence_days)
    compare(
        "Illinois, days shuffled", illinois.assign(absence_days=shuffled), model="negbin/linear"
    )
    if given.coverage:
        coverage()
