"""Ratios with their 68% and 95% intervals, as in Kahilakoski (2011), Figure 4."""

import io
import warnings

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullLocator

from poissa.training.glm.results import REGULAR, GlmFit

_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "poissa", "text.parse_math": False}
_CLEAR, _UNCLEAR = "#17507a", "#8a97a3"
_WIDEST = 100.0  # intervals run off the axis beyond this ratio and its inverse
_LABEL_LENGTH = 48


def ratio_figure(fit: GlmFit) -> str:
    """An SVG document with a panel for each part. The fit must have ratios."""
    panels = list(fit.ratios().groupby("measure", sort=False))
    terms = len(panels[0][1])
    with rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the viewer's fonts draw the text
        figure = Figure(figsize=(3.6 + 4 * len(panels), 1.6 + 0.26 * terms), layout="constrained")
        for axes, (measure, ratios) in zip(
            figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True
        ):
            _draw(axes, ratios)
            axes.set_xlabel(str(measure).capitalize())
        _label(figure.axes[0], panels[0][1]["term"], [ratios for _, ratios in panels])
        figure.suptitle(fit.name + ("" if fit.status == REGULAR else f"\n{fit.status}"))
        figure.supxlabel(
            "Thick lines 68%, thin lines 95%; bold excludes 1. Numbers are per unit. "
            "Associations, not causes.",
            fontsize=9,
        )
        drawing = io.StringIO()
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    return drawing.getvalue()


def _excludes_one(ratios: pd.DataFrame) -> "pd.Series[bool]":
    return (ratios["low95"] > 1) | (ratios["high95"] < 1)


def _draw(axes: Axes, ratios: pd.DataFrame) -> None:
    rows = np.arange(len(ratios))
    colours = np.where(_excludes_one(ratios), _CLEAR, _UNCLEAR).tolist()
    ends = ratios.select_dtypes("number").clip(1 / _WIDEST, _WIDEST)
    axes.axvline(1, color="#444", linewidth=0.8)
    axes.hlines(rows, ends["low95"], ends["high95"], colours, linewidth=1)
    axes.hlines(rows, ends["low68"], ends["high68"], colours, linewidth=3.5)
    axes.scatter(ratios["ratio"], rows, 26, "white", edgecolors=colours, zorder=3)
    for row in rows[ratios["ratio"].isna()]:
        axes.text(1, row, "  no estimate", color=_UNCLEAR, fontsize=8, va="center")
    reach = min(1.05 * np.nanmax([1.2, ends["high95"].max(), 1 / ends["low95"].min()]), _WIDEST)
    axes.set(xscale="log", xlim=(1 / reach, reach), ylim=(len(rows) - 0.4, -0.6))
    ticks = (1.0,) if reach > 30 else (1.0, 2.0, 5.0) if reach > 2.2 else (1, 1.2, 1.5, 2, 5, 6, 8)
    axes.xaxis.set_major_locator(LogLocator(subs=ticks))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(rows, [""] * len(rows))
    axes.tick_params(axis="y", length=0)
    axes.grid(color="#eceff1")
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)


def _label(axes: Axes, terms: "pd.Series[str]", panels: list[pd.DataFrame]) -> None:
    bold = np.any([_excludes_one(ratios) for ratios in panels], axis=0)
    # XML cannot hold control characters.
    texts = ["".join(filter(str.isprintable, term)) for term in terms]
    texts = [t if len(t) <= _LABEL_LENGTH else t[: _LABEL_LENGTH - 1] + "…" for t in texts]
    for label, strong in zip(axes.set_yticklabels(texts, fontsize=9), bold, strict=True):
        label.set_fontweight("bold" if strong else "normal")
