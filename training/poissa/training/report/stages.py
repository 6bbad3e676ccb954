"""The sections for the two stages of Kahilakoski (2011), 9.5: a choice by LOO, then pruning."""

import math
from collections.abc import Sequence

from poissa.training.fitting.spec import PRUNED
from poissa.training.report import effects, models
from poissa.training.report.blocks import Block, Field, Section, Table
from poissa.training.report.subject import Subject
from poissa.training.report.wording import listed, probability, signed, with_error
from poissa.training.selection.leaderboard import Standing


def leave_one_out_section(subject: Subject) -> Section:
    title, training = "Candidates by leave-one-out", subject.training
    board = training.loo_leaderboard
    if not board:
        return Section(title, [])
    winner = next(each for each in board if each.weight)
    refitted = next(each for each in training.leaderboard if each.name == winner.name)
    columns = (
        Field("validation", "Validation"),
        Field("mlpd", "MLPD", ".3f"),
        Field("gain", "Gain over baseline", "+z.3f"),
        Field("gain_se", "Std error", ".3f"),
    )
    rows = [
        (label, each.cv_mlpd, each.gain, each.gain_se)
        for label, each in (("Leave-one-out", winner), (f"Refitted: {subject.method}", refitted))
    ]
    caption = (
        "Leave-one-out keeps hyperparameters that were tuned on every row, which flatters "
        "flexible models. The refitted figure is the one to quote."
    )
    # Only the baseline has a gain with no standard error.
    entrants = [
        each
        for each in board
        if not each.name.endswith(PRUNED) and (each.gain_se != 0 or each is winner)
    ]
    blocks: list[Block] = [
        f"Each candidate was scored by fast leave-one-out (LOO). The winner is {winner.name}.",
        _grid(entrants, winner),
        Table("loo-and-refitted", "The winner, scored twice", columns, rows, caption, strong=[1]),
        models.standings_table("loo-leaderboard", "The winner's rivals", board, winner.name, 12),
        *models.failures(board),
    ]
    return Section(title, blocks)


def _grid(board: Sequence[Standing], winner: Standing) -> Table:
    """As the thesis's Table 4: models down, and growing sets of predictor groups across."""
    cells = {_place(each): each.cv_mlpd if each.status == "ok" else math.nan for each in board}
    kinds = sorted(
        {kind for kind, _ in cells}, key=lambda k: (k[0], "hurdle" in k[1], len(k[1]), k)
    )
    sets = sorted({groups for _, groups in cells}, key=len)
    columns = [Field("structure", "Structure"), Field("family", "Family")]
    for before, groups in zip(["", *sets], sets, strict=False):
        heading = groups.removeprefix(before).strip() or "MLPD"
        columns.append(Field(f"mlpd {groups}".strip(), heading, ".3f"))
    rows = [(*kind, *(cells.get((kind, groups), math.nan) for groups in sets)) for kind in kinds]
    caption = "The best is shaded, and a dash marks a fit that failed."
    if len(sets) > 1:
        caption += " Each column adds a group of predictors to those on its left."
    kind, groups = _place(winner)
    strong = [kinds.index(kind)], 2 + sets.index(groups)
    return Table("loo-grid", "LOO MLPD", columns, rows, caption, *strong, limit=len(rows))


def _place(standing: Standing) -> tuple[tuple[str, str], str]:
    """The structure and family, and the groups, in `family/structure [groups]`."""
    model, _, groups = standing.name.partition(" [")
    family, _, structure = model.partition("/")
    return (structure, family), groups.removesuffix("]")


def pruning_section(subject: Subject) -> Section:
    title, training = "The second stage: pruning", subject.training
    if not training.pruned:
        return Section(title, [])
    kept = list(dict.fromkeys(name for name, _ in effects.strongest_first(training.pruned.model)))
    boards = (subject.method, training.leaderboard), ("leave-one-out", training.loo_leaderboard)
    name = training.explanation.model.name
    costs = {label: found for label, board in boards if (found := _cost(board, name))}
    rows = [(label, *found) for label, found in costs.items()]
    columns = (
        Field("validation", "Validation"),
        Field("mlpd_before", "MLPD before", ".3f"),
        Field("mlpd_after", "MLPD after", ".3f"),
        Field("cost", "Cost", "z.3f"),
        Field("cost_se", "Std error", ".3f"),
        Field("p_pruned_worse", "P(pruned is worse)", probability),
    )
    text = (
        "The model was refitted with only the predictors that the joint rule selects: "
        f"{listed(kept) or 'none'}."
    )
    if rows:
        label, (before, after, cost, se, _) = next(iter(costs.items()))
        text += (
            f" By {label}, that took the MLPD from {signed(before)} to {signed(after)}, a "
            f"{'cost' if cost >= 0 else 'gain'} of {with_error(abs(cost), se)}."
        )
    caption = "In the refitted validation the selection is repeated inside each fold."
    blocks: list[Block] = [
        f"{text} The model that was kept is {training.model.name}.",
        Table("pruning", "What pruning cost", columns, rows, caption),
        *effects.explanation_blocks(training.pruned, "pruned-"),
    ]
    return Section(title, blocks)


def _cost(board: Sequence[Standing], name: str) -> tuple[float, ...] | None:
    sound = {each.name: each for each in board if each.status == "ok"}
    whole, pruned = sound.get(name), sound.get(name + PRUNED)
    if not (whole and pruned):
        return None
    # Standings are paired with the chosen model, so one of the two has to be it.
    paired = math.nan, math.nan
    if whole.weight == 1:
        paired = pruned.behind_se, pruned.p_chosen_better
    elif pruned.weight == 1:
        paired = whole.behind_se, 1 - whole.p_chosen_better
    return whole.cv_mlpd, pruned.cv_mlpd, whole.cv_mlpd - pruned.cv_mlpd, *paired
