"""The stored form of every fit: a family, its bases, and a Gaussian over their weights."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from poissa.model.arrays import Array
from poissa.model.families import Family
from poissa.model.feature_map import FeatureMap
from poissa.model.groups import GroupEffect
from poissa.model.latent_posterior import LatentPosterior
from poissa.model.latents import Latents
from poissa.model.nodes import Nodes
from poissa.model.stored import stored
from poissa.model.terms import Basis, consecutive_spans


@stored("component")
@dataclass(frozen=True, eq=False)
class Component:
    weight: float
    family: Family
    bases: tuple[Basis, ...]  # one for each latent
    mean: Array  # (P,) the weights of all bases, one after another
    covariance: Array  # (P, P); may be zero
    # (L,) how log exposure moves each latent, if that was learned; see `exposure_offset`.
    exposure_slopes: Array | None = None

    @cached_property
    def spans(self) -> list[slice]:
        return consecutive_spans([basis.width for basis in self.bases])

    @cached_property
    def posterior(self) -> LatentPosterior:
        return LatentPosterior(FeatureMap(self.bases, self.mean, self.covariance))

    def latents(self, x: Array) -> Latents:
        """The posterior of the latent values at complete inputs x (n, d)."""
        return self.posterior.latents(Nodes.complete(x))

    def latents_with_changes(
        self, x: Array, changed: Array, origin: Array
    ) -> tuple[Latents, Array]:
        """The latent posterior at the records x and at counterfactuals of them.

        Row j of `changed` (m, d) is x[origin[j]] with some answers changed. Returns the latents of
        x followed by those of `changed`, and the (L, L, m) covariance of each counterfactual's
        latents (first index) with its record's (second index).
        """
        records = self.posterior.at(Nodes.complete(x), in_full=True)
        found = self.posterior.beside(records, Nodes.complete(changed), origin)
        latents = Latents.joined([records.latents, found.latents])
        return latents, found.cross.transpose(1, 2, 0)

    @cached_property
    def group_effects(self) -> list[tuple[int, GroupEffect]]:
        """The random-effect terms, each with the number of the latent that it adds to."""
        terms = ((latent, term) for latent, basis in enumerate(self.bases) for term in basis.terms)
        return [(latent, term) for latent, term in terms if isinstance(term, GroupEffect)]

    def own_covariance(self, x: Array, z: Array) -> Array:
        """(L, n) between each row of x and that row of z: the part that is the person's own effect,
        which is variation between people rather than doubt about the model."""
        covariance = np.zeros((len(self.bases), len(x)))
        for latent, term in self.group_effects:
            covariance[latent] += term.own_covariance(x, z)
        return covariance

    def draw_weights(self, count: int, rng: np.random.Generator) -> Array:
        """(P, count) draws from the posterior."""
        noise = rng.standard_normal((len(self.mean), count))
        return np.asarray(self.mean[:, None] + self._root @ noise)

    def latents_given(self, x: Array, weights: Array) -> tuple[Array, Array]:
        """(L, n, draws) latent means under drawn weights, and (L, n) residual variances."""
        features, residuals = zip(*(basis.features(x) for basis in self.bases), strict=True)
        means = [phi @ weights[span] for phi, span in zip(features, self.spans, strict=True)]
        return np.array(means), np.array(residuals)

    @cached_property
    def _root(self) -> Array:
        # The symmetric root is unique, so seeded draws are the same on every machine.
        values, vectors = np.linalg.eigh(self.covariance)
        return np.asarray(vectors * np.sqrt(np.maximum(values, 0)) @ vectors.T)
