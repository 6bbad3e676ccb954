"""Covariance functions. To add one, write its class and list it in KERNELS."""

from poissa.model.kernels.base import Gradients, Kernel, Pullback
from poissa.model.kernels.neural import NeuralNetwork
from poissa.model.kernels.stationary import Exponential, Matern52, SquaredExponential

__all__ = ["KERNELS", "Gradients", "Kernel", "Pullback"]

KERNELS: dict[str, type[Kernel]] = {
    "matern52": Matern52,
    "sexp": SquaredExponential,
    "exponential": Exponential,
    "neural": NeuralNetwork,
}
