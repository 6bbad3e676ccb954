"""Printing how the candidates compared."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.table import Table

from poissa.cli.console import results

if TYPE_CHECKING:
    from poissa.training import Training
    from poissa.training.selection.leaderboard import Standing

_LOO_ROWS_SHOWN = 10


def print_training(training: "Training") -> None:
    validation = training.model.validation
    assert validation is not None
    if not validation.learned:
        results.print(
            "This model did not learn from the answers: on held-out rows it is not clearly "
            "better than a model without predictors. Do not use it to tell people apart.\n",
            style="bold yellow",
            soft_wrap=True,
        )
    if loo := training.loo_leaderboard:
        failed = [standing for standing in loo[_LOO_ROWS_SHOWN:] if standing.status != "ok"]
        title = f"Leave-one-out, hyperparameters fitted on all rows (best of {len(loo)})"
        _print_standings(title, [*loo[:_LOO_ROWS_SHOWN], *failed])
    _print_standings(f"{validation.method}, everything refitted", training.leaderboard)
    results.print(
        f"Chosen: {training.model.name}\n"
        f"Held-out MLPD {validation.cv_mlpd:.3f}, allowing for model selection: "
        f"{validation.gain:+.3f} ± {validation.gain_se:.3f} over no predictors. Higher is better.",
        soft_wrap=True,
    )
    if training.shortening:
        from poissa.training.report.questions import share_sentence

        asked = ", ".join(each.name for each in training.shortening.asked if each.cost)
        results.print(share_sentence(training.shortening), soft_wrap=True)
        results.print(f"Asked: {asked or 'nothing'}", soft_wrap=True)


def _print_standings(title: str, standings: Sequence["Standing"]) -> None:
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column("model", overflow="fold")
    for heading in ("MLPD", "over baseline", "behind chosen"):
        table.add_column(heading, justify="right", no_wrap=True)
    for row in standings:
        if row.status != "ok":
            table.add_row(f"{row.name} {row.status}", style="red")
            continue
        table.add_row(
            row.name,
            f"{row.cv_mlpd:.3f}",
            f"{row.gain:+.3f} ± {row.gain_se:.3f}" if row.gain_se else "baseline",
            f"{row.behind:+.3f} ± {row.behind_se:.3f}" if row.behind_se else "chosen",
            style=None if row.behind_se else "bold",
        )
    results.print(table)
