"""Distributions of the response. To add one, write its class and list it in FAMILIES."""

from poissa.model.families.base import Family, Likelihood, Part
from poissa.model.families.bernoulli import Bernoulli
from poissa.model.families.compound import CompoundPoisson
from poissa.model.families.counts import NegativeBinomial, Poisson, ZeroTruncated
from poissa.model.families.gated import Hurdle
from poissa.model.families.gaussian import Gaussian, VaryingGaussian
from poissa.model.families.hazard import Hazard
from poissa.model.families.inflated import ZeroInflated
from poissa.model.families.mixture import PoissonMixture
from poissa.model.families.ordinal import Ordinal
from poissa.model.families.probit import Probit
from poissa.model.families.student import StudentT
from poissa.model.families.varying_negbin import VaryingNegativeBinomial

__all__ = ["FAMILIES", "Family", "Likelihood", "Part", "PoissonMixture"]

LONG_ABSENCE = 10  # days

FAMILIES: dict[str, Family] = {
    "bernoulli": Bernoulli(),
    "probit": Probit(),
    "poisson": Poisson(),
    "negbin": NegativeBinomial(),
    "ordinal": Ordinal(),
    "hazard": Hazard(),
    "compound-poisson": CompoundPoisson(),
    "hurdle-poisson": Hurdle(ZeroTruncated(Poisson())),
    "hurdle-negbin": Hurdle(ZeroTruncated(NegativeBinomial())),
    "hurdle-ordinal": Hurdle(Ordinal(lowest=1)),
    "zip": ZeroInflated(Poisson()),
    "zinb": ZeroInflated(NegativeBinomial()),
    "three-part": Hurdle(
        Hurdle(Ordinal(LONG_ABSENCE), below=Ordinal(1, LONG_ABSENCE - 1), threshold=LONG_ABSENCE)
    ),
    "negbin-varying": VaryingNegativeBinomial(),
    "gaussian": Gaussian(),
    "student-t": StudentT(),
    "gaussian-varying": VaryingGaussian(),
}
