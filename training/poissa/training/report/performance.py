"""How well a model forecasts and where it fails, in words that need no statistics."""

import math

from poissa.training.evaluation.events import Event
from poissa.training.evaluation.evidence import Evidence
from poissa.training.report import invitations, misses
from poissa.training.report.blocks import Alert, Block, Bullets, Heading, Tiles
from poissa.training.report.wording import case_name, listed

_Z95 = 1.96


def how_well(evidence: Evidence) -> list[Block]:
    overall, last_day = evidence.overall, evidence.last_day
    events = [event for event in reversed(overall.thresholds) if event.calibration][:3]
    tiles = [(f"{event.auc:.2f}", f"AUC for {case_name(event.days, last_day)}") for event in events]
    if math.isfinite((top := overall.top_shares[1]).days):
        what = "days" if last_day > 1 else "cases"
        label = f"of all {what} fell to the {top.top:.0%} with the highest forecasts"
        tiles.append((f"{top.days:.0%}", label))
    blocks: list[Block] = [Heading("How well it forecasts"), Tiles(tiles)]
    if events:
        low, high = _auc_limits(events[0])
        what = case_name(events[0].days, last_day)
        blocks.append(
            f"Take two people, of whom only one went on to have {what}. "
            f"The model gave that one the higher risk {100 * events[0].auc:.0f} times in 100 (95% "
            f"interval {100 * low:.0f} to {100 * high:.0f}). That is the AUC; a coin gets 50."
        )
    return [*blocks, *_totals(evidence), *invitations.sentences(evidence)]


def _auc_limits(event: Event) -> tuple[float, float]:
    return max(event.auc - _Z95 * event.auc_se, 0), min(event.auc + _Z95 * event.auc_se, 1)


def _totals(evidence: Evidence) -> list[str]:
    overall, sentences = evidence.overall, []
    known = [ratio for ratio in overall.observed_over_expected if not math.isnan(ratio.observed)]
    if known and known[0].threshold is None:
        sentences.append(
            f"It forecast {overall.forecast_mean:.1f} days on average, and "
            f"{overall.observed_mean:.1f} were observed."
        )
    if known and (longest := known[-1]).threshold:
        sentences.append(
            f"It expected {longest.expected:,.0f} cases of "
            f"{case_name(longest.threshold, evidence.last_day)}, and there were "
            f"{longest.observed:,.0f}."
        )
    return [" ".join(sentences)] if sentences else []


def where_it_fails(evidence: Evidence) -> list[Block]:
    overall, last_day = evidence.overall, evidence.last_day
    items = misses.no_miss_sentences(evidence)
    if rare := [case_name(e.days, last_day) for e in overall.thresholds if not e.calibration]:
        items.append(f"There were too few people to check the forecasts of {listed(rare)}.")
    checked = [event for event in overall.thresholds if event.calibration]
    if blind := [case_name(e.days, last_day) for e in checked if _auc_limits(e)[0] <= 0.5]:
        items.append(f"It ranks people no better than chance, or not clearly, for {listed(blind)}.")
    if checked:
        items += _unchecked_groups(evidence, checked[-1].days)
    columns = [breakdown.column for breakdown in evidence.breakdowns if breakdown.groups]
    items.append(
        f"It was checked by {listed(columns)}, and may fail for groups of other kinds."
        if columns
        else "It was not checked by sex, age or any other group."
    )
    if last_day > 1 and (top := overall.top_shares[-1]).days < 0.9:
        items.append(
            f"It cannot tell who will fall ill: {1 - top.days:.0%} of all days fell to people "
            f"outside the {top.top:.0%} with the highest forecasts."
        )
    return [Heading("Where it fails"), *map(Alert, misses.miss_sentences(evidence)), Bullets(items)]


def _unchecked_groups(evidence: Evidence, days: int) -> list[str]:
    """No miss in a group is good news only if the group had enough cases to show one."""
    what, sentences = case_name(days, evidence.last_day), []
    for breakdown in evidence.breakdowns:
        if hidden := [
            group.name
            for group in breakdown.groups
            if any(each.days == days and not each.calibration for each in group.figures.thresholds)
        ]:
            sentences.append(
                f"Too few people had {what} to show its figures for these groups by "
                f"{breakdown.column}: {listed(hidden, 6)}."
            )
    return sentences
