"""A component's features and weights, rearranged once so that forecasts take few operations.

A latent's features are *additive* if each depends on one input, and otherwise *joint*. Functions
that several latents share are evaluated once, and prior sds move into the weights. A process's
features are rotated until the posterior covariance of their weights is diagonal.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass

import numpy as np

from poissa.model.arrays import Array
from poissa.model.terms import Basis, FiniteTerm, Interactions, Process, Term, consecutive_spans


@dataclass(frozen=True, eq=False)
class JointTerm:
    """Its features are functions(x), times any `mixing`."""

    term: Term
    latent: int
    columns: slice  # among the features
    raw_columns: slice  # among the functions
    process: Process | None
    mixing: Array | None
    variances: Array | None  # of its weights, if `mixing` has made them uncorrelated

    def functions(self, x: Array) -> Array:
        if self.process:
            return self.process.covariances(x)
        return (
            self.term.functions(x) if isinstance(self.term, FiniteTerm) else self.term.features(x)
        )

    def mixed(self, functions: Array) -> Array:
        return functions if self.mixing is None else functions @ self.mixing


class FeatureMap:
    def __init__(self, bases: tuple[Basis, ...], mean: Array, covariance: Array) -> None:
        self.spans = consecutive_spans([basis.width for basis in bases])
        self.additive_spans: list[slice] = []  # each latent's additive features come first
        self.joint: list[JointTerm] = []
        self._evaluators: list[Callable[[Array], Array]] = []
        self.raw_width = 0
        position = self._share_functions(bases)

        # For each feature: its stored weight, the function that it is, and any one input of that.
        order, self._raw_index, self.inputs = np.full((3, len(mean)), -1)
        scale, others = np.ones(len(mean)), []
        for latent, (basis, span) in enumerate(zip(bases, self.spans, strict=True)):
            terms, start = zip(basis.terms, basis.spans, strict=True), span.start
            for term, within in sorted(terms, key=lambda pair: pair[0].identities is None):
                columns, start = slice(start, start + term.width), start + term.width
                order[columns] = span.start + np.arange(within.start, within.stop)
                if isinstance(term, FiniteTerm):
                    scale[columns] = np.sqrt(term.variance)
                if term.identities is None:
                    others.append((term, latent, columns))
                else:
                    self._raw_index[columns] = [position[each] for each in term.identities]
                    self.inputs[columns] = [each[0] for each in term.identities]
            additive = sum(term.width for term in basis.terms if term.identities is not None)
            self.additive_spans.append(slice(span.start, span.start + additive))

        self.mean, self.covariance = mean[order] * scale, covariance[np.ix_(order, order)]
        self.covariance *= scale
        self.covariance *= scale[:, None]
        of_functions = self.mean.copy()
        for term, latent, columns in others:
            joint = self._add_joint(term, latent, columns)
            if joint.mixing is not None:
                of_functions[columns] = joint.mixing @ self.mean[columns]
        self.raw_means = np.zeros((self.raw_width, len(bases)))  # functions to the latents' means
        for latent, span in enumerate(self.spans):
            np.add.at(self.raw_means[:, latent], self._raw_index[span], of_functions[span])

    def functions(self, x: Array) -> Array:
        """(n, raw_width) at the inputs x (n, d)."""
        return np.concatenate([evaluate(x) for evaluate in self._evaluators], axis=1)

    def features(self, functions: Array) -> Array:
        """(n, P), which are linear in the functions."""
        features: Array = functions.take(self._raw_index, axis=1, mode="wrap")
        for joint in self.joint:
            if joint.mixing is not None:
                np.matmul(
                    functions[:, joint.raw_columns], joint.mixing, out=features[:, joint.columns]
                )
        return features

    def _share_functions(self, bases: tuple[Basis, ...]) -> dict[Hashable, int]:
        """Choose additive terms that have all the functions between them, and say where each is."""
        position: dict[Hashable, int] = {}
        terms = [term for basis in bases for term in basis.terms if isinstance(term, FiniteTerm)]
        for term in sorted(terms, key=lambda term: -term.width):
            if term.identities is not None and not position.keys() >= set(term.identities):
                position |= {each: n for n, each in enumerate(term.identities, self.raw_width)}
                self._evaluators.append(term.functions)
                self.raw_width += term.width
        return position

    def _add_joint(self, term: Term, latent: int, columns: slice) -> JointTerm:
        raw = slice(self.raw_width, self.raw_width + term.width)
        process = term.process if isinstance(term, Interactions) else term
        if isinstance(process, Process):
            variances, rotation = np.linalg.eigh(self.covariance[columns, columns])
            self.mean[columns] = self.mean[columns] @ rotation
            self.covariance[columns] = rotation.T @ self.covariance[columns]
            self.covariance[:, columns] = self.covariance[:, columns] @ rotation
            mixing = process.whitening @ rotation
            joint = JointTerm(term, latent, columns, raw, process, mixing, variances)
        else:
            joint = JointTerm(term, latent, columns, raw, None, None, None)
        self.joint.append(joint)
        self._evaluators.append(joint.functions)
        self._raw_index[columns], self.raw_width = range(raw.start, raw.stop), raw.stop
        return joint
