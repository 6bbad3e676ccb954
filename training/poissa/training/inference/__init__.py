"""Inference for any likelihood under any Gaussian prior on its latent values.

Notation, after Rasmussen and Williams (2006), "GPML": K is the prior covariance of the latents,
W their curvature (minus the likelihood's Hessian, or EP's site precision), f = offset + K a their
posterior mean, and R = (K + W⁻¹)⁻¹. Vectors are (L, n) and each row's matrices (L, L, n).
"""
