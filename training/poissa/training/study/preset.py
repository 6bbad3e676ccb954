"""`preset = "thesis"`: the analysis of Kahilakoski (2011), section 9."""

from poissa.training.study.schema import Study, make_study

# Table 4. Its prior I is the log-Gaussian and prior II the hierarchical.
THESIS_FAMILIES = ("poisson", "negbin", "hurdle-negbin")

THESIS_STRUCTURES = (
    "linear",
    "neural",
    "matern52",
    "matern52:hierarchical",
    "sexp",
    "sexp:hierarchical",
)

_THESIS_SETTINGS = {
    "prune": True,
    "validation": {"method": "loo"},
    "fitting": {"priors": "log-gaussian", "warp_skewed": False, "exact_rows": 1000},
}


def with_preset(study: Study) -> Study:
    """The preset's settings, where the analyst has not chosen others."""
    if study.preset is None:
        return study
    rescaling = {"rescale_to_days": 220} if study.exposure else {}
    return make_study(_THESIS_SETTINGS | rescaling, **study.model_dump(exclude_unset=True))
