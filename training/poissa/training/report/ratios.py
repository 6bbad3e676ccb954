"""A GLM's ratios with their 68% and 95% intervals, as in Kahilakoski (2011), Figure 4."""

import numpy as np

from poissa.training.glm.results import REGULAR, GlmFit
from poissa.training.report import charts

_LIMITS = ["ratio", "low68", "high68", "low95", "high95"]
_WIDEST = 100.0  # intervals are cut off at this ratio and at its inverse
_CAPTION = (
    "Thick lines 68%, thin lines 95%; grey includes 1. Numbers are per unit. "
    "Associations, not causes."
)


def ratio_figure(fit: GlmFit) -> str:
    """An SVG document with a panel for each part. The fit must have ratios."""
    panels = []
    for measure, ratios in fit.ratios().groupby("measure", sort=False):
        limits = np.log(ratios[_LIMITS].clip(1 / _WIDEST, _WIDEST).to_numpy())
        panels.append(charts.IntervalPanel(str(measure).capitalize(), "", limits, log_ratio=True))
    drawing = charts.forest(ratios["term"].tolist(), panels)  # every part has the same terms
    title = fit.name if fit.status == REGULAR else f"{fit.name} ({fit.status})"
    drawing.caption(title, _CAPTION)
    return str(drawing.render(title))
