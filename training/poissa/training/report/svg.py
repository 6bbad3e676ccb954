"""Just enough SVG for the pages' charts. Text stays text: searchable, and never markup.

Ticks and text widths are worked out here because importing matplotlib's would add 0.1 s to every
report, and it cannot measure the font that the reader's browser will choose.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup, escape

from poissa.model.arrays import Array

WIDTH = 860
INK, MUTED, GRID = "#1d2b36", "#566570", "#e3e8eb"
ACCENT, PALE, SECOND, FAINT = "#12667f", "#c3dde5", "#c2571a", "#93a1aa"
LETTER_WIDTH = 6.7  # generous, at the drawings' font size
_TICK_GAP = 22
_ROUND_RATIOS = (
    10,
    0.1,
    100,
    0.01,
    2,
    0.5,
    5,
    0.2,
    3,
    0.3,
    1.5,
    0.7,
    0.8,
    1.2,
    1.1,
    0.9,
    1.05,
    0.95,
)

# What XML forbids, and what would reorder the text around it.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def visible(text: str) -> str:
    return _INVISIBLE.sub("\ufffd", text)


def shortened(text: str, length: int) -> str:
    """The middle is dropped, since long names tend to differ at their ends."""
    if len(text) <= length:
        return text
    return f"{text[: length // 2]}…{text[len(text) - (length - 1) // 2 :]}"


class Drawing:
    def __init__(self, height: float, width: int = WIDTH) -> None:
        self.height, self.width, self._parts = height, width, list[str]()

    def add(self, tag: str, content: str = "", **attributes: Any) -> None:
        shown = (
            f' {key.replace("_", "-")}="{round(value, 1) if isinstance(value, float) else value}"'
            for key, value in attributes.items()
        )
        self._parts.append(f"<{tag}{''.join(shown)}>{escape(visible(content))}</{tag}>")

    def text(self, x: float, y: float, text: str, anchor: str = "middle", **style: Any) -> None:
        self.add("text", text, x=x, y=y, dy=4, text_anchor=anchor, **{"fill": MUTED, **style})

    def line(self, x: Any, y: Any, colour: str, width: float = 1, dashed: bool = False) -> None:
        dashes = {"stroke_dasharray": "4 3"} if dashed else {}
        points = _points(x, y)
        self.add(
            "polyline", points=points, fill="none", stroke=colour, stroke_width=width, **dashes
        )

    def area(self, x: Any, low: Any, high: Any, colour: str) -> None:
        points = _points(np.r_[x, x[::-1]], np.r_[low, high[::-1]])
        self.add("polygon", points=points, fill=colour, fill_opacity=0.8)

    def bar(self, left: float, right: float, top: float, bottom: float, colour: str) -> None:
        self.add("rect", x=left, y=top, width=right - left, height=bottom - top, fill=colour)

    def dot(self, x: float, y: float, colour: str, filled: bool = True) -> None:
        fill = colour if filled else "#fff"
        self.add("circle", cx=x, cy=y, r=3.5, fill=fill, stroke=colour, stroke_width=1.5)

    def legend(self, entries: Sequence[tuple[str, str]]) -> None:
        """Labels with their colours, along the bottom."""
        left, y = 50.0, self.height - 9
        for label, colour in entries:
            self.bar(left, left + 14, y - 3, y + 3, colour)
            self.text(left + 20, y, label, "start")
            left += 40 + LETTER_WIDTH * len(label)

    def caption(self, title: str, text: str) -> None:
        """Two lines under a drawing that is shown without a page."""
        self.text(6, self.height, title, "start", fill=INK, font_weight=600)
        self.text(6, self.height + 18, text, "start")
        self.height += 32

    def render(self, title: str) -> Markup:
        return Markup(
            '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1:g}" width="{0}" '
            'height="{1:g}" role="img" aria-label="{2}" font-size="12" '
            'font-family="system-ui, Helvetica, Arial, sans-serif">'
            '<rect width="100%" height="100%" fill="#fff"></rect>{3}</svg>'
        ).format(self.width, self.height, visible(title), Markup("".join(self._parts)))


def _points(x: Any, y: Any) -> str:
    pairs = zip(*(values.tolist() for values in np.broadcast_arrays(x, y)), strict=True)
    return " ".join(f"{a:.1f},{b:.1f}" for a, b in pairs if math.isfinite(a + b))


@dataclass(frozen=True)
class Scale:
    """Values to pixels; those beyond its ends are drawn at the ends."""

    low: float
    high: float
    start: float
    end: float
    percent: bool = False
    log_ratio: bool = False  # the values are logarithms, and the labels are the ratios

    def __call__(self, values: Any) -> Any:
        share = (np.asarray(values, dtype=float) - self.low) / (self.high - self.low)
        return self.start + np.clip(share, 0, 1) * (self.end - self.start)

    def ticks(self) -> list[tuple[float, str]]:
        """Round values at least a label apart, as pixels and labels."""
        pixels = abs(self.end - self.start) / (self.high - self.low)
        if self.log_ratio:
            return self._ratio_ticks(pixels)
        power = 10 ** math.floor(math.log10(_TICK_GAP / pixels))
        for step in (size * power for size in (1, 2, 5, 10, 20, 50)):
            counts = range(
                math.ceil(self.low / step - 1e-9), math.floor(self.high / step + 1e-9) + 1
            )
            values = [count * step for count in counts]
            labels = list(map(self._label, values))
            letters = max(map(len, labels), default=0)
            if step * pixels >= _TICK_GAP + (self.start < self.end) * (LETTER_WIDTH * letters - 8):
                break
        return list(zip(self(values), labels, strict=True))

    def _ratio_ticks(self, pixels: float) -> list[tuple[float, str]]:
        """The roundest ratios that have room for a label, at `pixels` for each log unit."""
        kept = [1.0]
        for ratio in _ROUND_RATIOS:
            has_room = (
                min(abs(math.log(ratio / other)) for other in kept) * pixels >= 1.6 * _TICK_GAP
            )
            if has_room and self.low <= math.log(ratio) <= self.high:
                kept.append(ratio)
        return [(self(math.log(ratio)), f"{ratio:g}") for ratio in kept]

    def _label(self, value: float) -> str:
        text = f"{100 * value:.6g}%" if self.percent else f"{value:,.7g}"
        return text.replace("-", "−")


def span(*values: Array | Sequence[float], margin: float = 0.05) -> tuple[float, float]:
    """Ends for a scale that holds the values. An end at 0 stays there."""
    finite = (joined := np.concatenate(values, dtype=float))[np.isfinite(joined)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    if high - low < 1e-12:
        return low, low + max(1.0, abs(low))
    extra = margin * (high - low)
    return low - extra * (low != 0), high + extra * (high != 0)


def draw_axes(drawing: Drawing, x: Scale, y: Scale, title: str, x_label: str) -> None:
    for pixel, label in y.ticks():
        drawing.line([x.start, x.end], pixel, GRID)
        drawing.text(x.start - 6, pixel, label, "end")
    draw_x_axis(drawing, x, y.start, x_label)
    drawing.text(x.start, y.end - 16, title, "start", fill=INK, font_weight=600)


def draw_x_axis(drawing: Drawing, x: Scale, y: float, label: str) -> None:
    drawing.line([x.start, x.end], y, FAINT)
    for pixel, text in x.ticks():
        drawing.line(pixel, [y, y + 4], FAINT)
        drawing.text(pixel, y + 14, text)
    drawing.text((x.start + x.end) / 2, y + 32, label)
