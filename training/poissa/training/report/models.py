"""The section on the candidates, and on the choice among them."""

from collections.abc import Sequence
from dataclasses import astuple

import numpy as np

from poissa.training.report import charts
from poissa.training.report.blocks import Block, Bullets, Facts, Field, Figure, Section, Table
from poissa.training.report.subject import Subject
from poissa.training.report.wording import probability
from poissa.training.selection.leaderboard import Standing

_PLOTTED = 15
_GLOSSARY = {
    "poisson": "Counts whose variance equals their mean.",
    "negbin": "Negative binomial: counts that vary more between people than Poisson counts.",
    "ordinal": "Learns the shape of the days from the data, with its heaps at round numbers.",
    "hazard": "Learns the shape of the days; answers may act differently on long absence.",
    "hurdle": "Two parts: whether there is any absence, and how long it is.",
    "zip": "A Poisson count, with a share of people who are never absent.",
    "zinb": "A negative binomial count, with a share of people who are never absent.",
    "bernoulli": "Only whether the outcome happens.",
    "probit": "Only whether the outcome happens, through the normal distribution.",
    "gaussian": "A continuous response with normal errors.",
    "student": "A continuous response with heavy-tailed errors, on which outliers pull less.",
    "varying": "The spread, as well as the level, depends on the answers.",
    "polynomial": "Each answer acts along a polynomial.",
    "none": "No predictors.",
    "linear": "Each answer acts along a straight line.",
    "spline": "Each answer acts along a smooth curve.",
    "ranks": "Each answer acts along a curve in its rank among the others.",
    "interactions": "Answers can strengthen or weaken each other.",
    "matern52": "A Gaussian process, in which answers can bend and interact.",
    "sexp": "A very smooth Gaussian process (squared exponential).",
    "neural": "A Gaussian process whose effects can level off.",
}


def leaderboard_section(subject: Subject) -> Section:
    training = subject.training
    board = training.leaderboard
    members = sorted((each for each in board if each.weight), key=lambda each: -each.weight)
    blocks: list[Block] = [
        f"The candidates were scored by {subject.method}, with everything that is learned "
        "refitted each time. Of candidates that are practically tied, the simpler is preferred."
    ]
    if len(members) > 1:
        columns = Field("member", "Member"), Field("weight", "Weight", ".0%")
        caption = (
            "A mixture forecast better than any one candidate. Its score allows for model "
            "selection, so it can fall below that of the luckiest single candidate."
        )
        rows = [(each.name, each.weight) for each in members]
        blocks.append(Table("stack", "The chosen model is a stack", columns, rows, caption))
    else:
        blocks.append(
            f"The chosen model is {training.model.name}. The MLPD quoted elsewhere allows for "
            "model selection, so it can be a little below this model's own."
        )
    blocks.append(standings_table("leaderboard", "Leaderboard", board, training.model.name))
    blocks += [*failures(board), *_gain_figure(board)]
    names = " ".join(each.name.split(" [")[0] for each in (*board, *training.loo_leaderboard))
    words = "".join(letter if letter.isalnum() else " " for letter in names).split()
    blocks += [
        "A candidate is named family/structure: the distribution, and how answers act.",
        Facts([(term, text) for term, text in _GLOSSARY.items() if term in words]),
    ]
    return Section("How the model was chosen", blocks)


def standings_table(
    name: str, title: str, board: Sequence[Standing], chosen: str, limit: int = 30
) -> Table:
    columns = (
        Field("name", "Candidate"),
        Field("status"),
        Field("mlpd", "MLPD", ".3f"),
        Field("mse", "MSE", lambda mse: format(mse, ",.1f" if mse >= 10 else ".3f")),
        Field("gain", "Gain over baseline", "+z.3f"),
        Field("gain_se", "Std error", ".3f"),
        Field("behind_chosen", "Behind the chosen", "z.3f"),
        Field("behind_chosen_se"),
        Field("p_chosen_better", "P(chosen is better)", probability),
        Field("weight"),
    )
    rows = []
    for each in board:
        against_itself = (None,) * 3 if each.name == chosen else astuple(each)[6:9]
        rows.append((*astuple(each)[:6], *against_itself, each.weight))
    caption = (
        "Best first; the chosen model is shaded. MSE is the mean squared error of the forecast "
        "mean. The probabilities are from a Bayesian bootstrap over people."
    )
    strong = [row for row, each in enumerate(board) if each.name == chosen]
    return Table(name, title, columns, rows, caption, strong, limit=limit)


def failures(board: Sequence[Standing]) -> list[Block]:
    failed = [f"{each.name} {each.status}" for each in board if each.status != "ok"]
    return ["These could not be fitted, and took no part:", Bullets(failed)] if failed else []


def _gain_figure(board: Sequence[Standing]) -> list[Block]:
    # One hopeless candidate would squeeze the others into a point.
    shown = [each for each in board if each.gain_se > 0 and each.gain > -0.25][:_PLOTTED]
    if len(shown) < 2:
        return []
    limits = np.array([each.gain + each.gain_se * np.array([0, -1, 1, -2, 2]) for each in shown])
    labels = ["the stack" if " + " in each.name.split(" [")[0] else each.name for each in shown]
    drawing = charts.forest(labels, [charts.IntervalPanel("", "gain in MLPD", limits)])
    caption = "Thick lines reach one standard error, and thin lines two."
    return [Figure("leaderboard", "Gain over the baseline", drawing, caption)]
