"""Generalised linear models by maximum likelihood (Kahilakoski 2011, section 9.4)."""

from poissa.training.glm.comparison import COUNT_FAMILIES, fit_glms
from poissa.training.glm.results import Coefficient, Finding, GlmFit, GlmTable, Problem

__all__ = ["COUNT_FAMILIES", "Coefficient", "Finding", "GlmFit", "GlmTable", "Problem", "fit_glms"]
