"""The charts, each one drawing as wide as the page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from poissa.model.arrays import Array
from poissa.training.analysis.curves import Curve
from poissa.training.evaluation.events import Event
from poissa.training.evaluation.evidence import DayBin
from poissa.training.evaluation.figures import PitBin
from poissa.training.report import svg
from poissa.training.report.svg import ACCENT, FAINT, GRID, INK, PALE, SECOND, Drawing, Scale, span
from poissa.training.report.wording import day_range, outcome_titles

_PER_ROW, _ROW_HEIGHT, _LABEL_LETTERS = 3, 21, 46


@dataclass(frozen=True)
class IntervalPanel:
    title: str
    unit: str
    limits: Array  # (rows, 5): the mean, the inner interval and the outer interval
    percent: bool = False
    log_ratio: bool = False  # the limits are logarithms of ratios


def forest(labels: Sequence[str], panels: Sequence[IntervalPanel], signed: bool = True) -> Drawing:
    """A row of intervals for each label. If `signed`, those that include zero are grey."""
    labels = [svg.shortened(label, _LABEL_LETTERS) for label in labels]
    left = 14 + svg.LETTER_WIDTH * max(10, *map(len, labels))
    top, width = 28, (svg.WIDTH - left) / len(panels)
    bottom = top + _ROW_HEIGHT * len(labels)
    drawing, heights = Drawing(bottom + 44), top + _ROW_HEIGHT * (np.arange(len(labels)) + 0.5)
    for index, (label, y) in enumerate(zip(labels, heights, strict=True)):
        if index % 2 == 0:
            drawing.bar(0, svg.WIDTH, y - _ROW_HEIGHT / 2, y + _ROW_HEIGHT / 2, "#f5f8f9")
        drawing.text(6, y, label, "start", fill=INK)
    for index, panel in enumerate(panels):
        start, end = left + index * width + 12, left + (index + 1) * width - 18
        no_effect = [-0.1, 0.1] if panel.log_ratio else [0.0]
        x = Scale(
            *span(panel.limits.ravel(), no_effect), start, end, panel.percent, panel.log_ratio
        )
        drawing.text((start + end) / 2, 12, panel.title, fill=INK, font_weight=600)
        svg.draw_x_axis(drawing, x, bottom, panel.unit)
        drawing.line(x(0), [top, bottom], FAINT)
        for limits, y in zip(panel.limits, heights, strict=True):
            if np.isfinite(limits).all():
                clear = not signed or limits[3] * limits[4] > 0
                colour, pixels = ACCENT if clear else FAINT, x(limits)
                drawing.line(pixels[3:], y, colour, 1.5)
                drawing.line(pixels[1:3], y, colour, 4.5)
                drawing.dot(pixels[0], y, colour, filled=clear)
            elif panel.log_ratio:
                drawing.text((start + end) / 2, y, "no estimate", fill=FAINT)
    return drawing


def _grid(count: int, height: int, footer: int = 0) -> tuple[Drawing, list[tuple[float, ...]]]:
    """A drawing, and the left, right, bottom and top of each panel's plotting area."""
    width, rows = svg.WIDTH / max(2, min(count, _PER_ROW)), -(-count // _PER_ROW)
    corners = [(index % _PER_ROW * width, index // _PER_ROW * height) for index in range(count)]
    areas: list[tuple[float, ...]] = [
        (x + 48, x + width - 18, y + height - 48, y + 28) for x, y in corners
    ]
    return Drawing(rows * height + footer), areas


def histogram(bins: Sequence[DayBin]) -> Drawing:
    """Observed and forecast days, on a square-root scale so that long absences show."""
    drawing, left, bottom = Drawing(290), 48, 226
    highest = max(max(each.observed, each.forecast) for each in bins)
    y = Scale(0, 1.06 * np.sqrt(highest), bottom, 8)
    for share in (0, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1):
        if np.sqrt(share) <= y.high:
            drawing.line([left, svg.WIDTH], y(np.sqrt(share)), GRID)
            drawing.text(left - 6, y(np.sqrt(share)), f"{share:.0%}", "end")
    width = (svg.WIDTH - left) / len(bins)
    for index, each in enumerate(bins):
        middle, half = left + (index + 0.5) * width, min(0.4 * width, 45)
        drawing.bar(middle - half, middle + half, y(np.sqrt(each.observed)), bottom, PALE)
        drawing.line([middle - half, middle + half], y(np.sqrt(each.forecast)), SECOND, 2.5)
        drawing.text(middle, bottom + 14, day_range(each), font_size=12 if width > 48 else 10.5)
    drawing.text((left + svg.WIDTH) / 2, bottom + 33, "days absent")
    drawing.legend([("observed share of rows", PALE), ("forecast share", SECOND)])
    return drawing


def pit_histogram(bins: Sequence[PitBin]) -> Drawing:
    drawing = Drawing(190)
    x = Scale(0, 1, 48, svg.WIDTH - 18, percent=True)
    y = Scale(*span([0, 1.4], [each.density for each in bins]), 146, 8)
    svg.draw_axes(drawing, x, y, "", "where the observed days fell within their own forecast")
    for each in bins:
        drawing.bar(x(each.low) + 1, x(each.high) - 1, y(each.density), y.start, PALE)
    drawing.line([x.start, x.end], y(1), SECOND, 2, dashed=True)
    return drawing


def calibration(events: Sequence[tuple[str, Event]]) -> Drawing:
    drawing, areas = _grid(len(events), 270)
    for (title, event), (left, right, bottom, top) in zip(events, areas, strict=True):
        bins = event.calibration
        high = min(1.0, 1.08 * max(max(each.high, each.forecast) for each in bins))
        x, y = Scale(0, high, left, right, True), Scale(0, high, bottom, top, True)
        svg.draw_axes(drawing, x, y, svg.shortened(title, 32), "forecast chance")
        drawing.line([left, right], [bottom, top], SECOND, 1.5, dashed=True)
        for each in bins:
            drawing.line(x(each.forecast), y([each.low, each.high]), ACCENT, 1.5)
            drawing.dot(x(each.forecast), y(each.observed), ACCENT)
    return drawing


def decision_curves(events: Sequence[tuple[str, Event]]) -> Drawing:
    drawing, areas = _grid(len(events), 240, footer=20)
    for (title, event), (left, right, bottom, top) in zip(events, areas, strict=True):
        decisions = list(_until_none_flagged(event))
        cutoffs, benefits = np.array([(0, event.observed), *decisions]).T
        end, share = min(0.95, max(1.15 * cutoffs[-1], 1.5 * event.observed)), event.observed
        x = Scale(0, end, left, right, percent=True)
        y = Scale(100 * max(min(benefits.min(), -0.1 * share), -share), 108 * share, bottom, top)
        svg.draw_axes(drawing, x, y, svg.shortened(title, 32), "chance at which you would act")
        grid = np.linspace(0, min(end, (share - y.low / 100) / (1 - y.low / 100)), 30)
        drawing.line([left, right], y(0), FAINT, 1.5)
        drawing.line(x(grid), y(100 * (share - grid) / (1 - grid)), SECOND, 1.5, dashed=True)
        drawing.line(x(cutoffs), y(100 * benefits), ACCENT, 2.2)
    drawing.legend(
        [("act by the model", ACCENT), ("act on everyone", SECOND), ("on no one", FAINT)]
    )
    return drawing


def _until_none_flagged(event: Event) -> Iterator[tuple[float, float]]:
    for point in event.decisions:
        yield point.cutoff, point.net_benefit
        if not point.flagged:
            return


def curve_panels(curves: Sequence[Curve]) -> Drawing:
    """One numeric answer's curves, a panel for each outcome."""
    drawing, areas = _grid(len(curves), 200)
    titles = outcome_titles({curve.outcome for curve in curves})
    for curve, (left, right, bottom, top) in zip(curves, areas, strict=True):
        chance = curve.outcome == "any"
        low, high = span(curve.high, curve.low if curve.outcome == "mean" else [0])
        x = Scale(*span(curve.codes, margin=0), left, right)
        y = Scale(low, min(high, 1.0) if chance else high, bottom, top, chance)
        label = svg.shortened(curve.question, 32)
        svg.draw_axes(drawing, x, y, titles[curve.outcome], label)
        drawing.area(x(curve.codes), y(curve.low), y(curve.high), PALE)
        drawing.line(x(curve.codes), y(curve.mean), ACCENT, 2.2)
    return drawing
