"""Latent functions as features of the training rows, with gradients in the hyperparameters."""

import numpy as np

from poissa.model.arrays import Array, blocks, row_dots
from poissa.model.kernels import Gradients
from poissa.model.terms import JITTER, Basis, Process

BLOCK_ROWS = 600  # a block of features and its temporaries then stay in cache


class FitcFeatures:
    """A GP's features Φ through its inducing points, and the variance D that they leave out.

    ΦΦᵀ + D is the FITC covariance (Snelson and Ghahramani 2006). Φ is written into `out`.
    """

    def __init__(self, term: Process, x: Array, out: Array) -> None:
        self._term, self.features, self.residual = term, out, np.empty(len(x))
        self._pullbacks = []
        for rows in blocks(len(x), BLOCK_ROWS):
            inputs = x[rows].take(term.inputs, axis=1)
            cross, of_cross = term.kernel.linearise(inputs, term.points)
            variance, of_variance = term.kernel.linearise_diagonal(inputs)
            out[rows] = features = cross @ term.whitening
            self.residual[rows] = np.maximum(variance - row_dots(features, features), 0)
            self._pullbacks.append((rows, of_cross, of_variance))

    def pullback(self, of_features: Array, of_residual: Array) -> Gradients:
        """From a function's gradients in Φ and D to those in the log hyperparameters."""
        term, pieces = self._term, []
        of_whitening = np.zeros((term.width, term.width))
        for rows, of_cross, of_variance in self._pullbacks:
            adjoint = of_features[rows] - 2 * of_residual[rows, None] * self.features[rows]
            pieces += [of_cross(adjoint @ term.whitening.T), of_variance(of_residual[rows])]
            of_whitening -= adjoint.T @ self.features[rows]
        of_points = term.kernel.linearise(term.points, term.points)[1]
        total = of_points(term.whitening @ lower_half(of_whitening) @ term.whitening.T)
        for piece in pieces:
            for name, gradient in piece.items():
                total[name] += gradient
        return total


class LatentFeatures:
    """Φ and D of all the terms of one latent."""

    def __init__(self, basis: Basis, x: Array) -> None:
        self.spans = basis.spans
        self.features, self.residual = np.empty((len(x), basis.width)), np.full(len(x), JITTER)
        self.processes: dict[int, FitcFeatures] = {}
        for index, (term, span) in enumerate(zip(basis.terms, basis.spans, strict=True)):
            if isinstance(term, Process):
                self.processes[index] = FitcFeatures(term, x, self.features[:, span])
                self.residual += self.processes[index].residual
            else:
                for rows in blocks(len(x), BLOCK_ROWS):
                    self.features[rows, span] = phi = term.features(x[rows])
                    self.residual[rows] += term.residual(x[rows], phi)


def lower_half(matrices: Array) -> Array:
    """Symmetric matrices from half of these ones' lower triangles.

    It is the step that carries a gradient back through a Cholesky factor (Murray 2016).
    """
    size = matrices.shape[-1]
    return np.asarray(np.where(np.tri(size, dtype=bool), matrices, matrices.mT) / 2)
