"""The terms of a latent function: slopes, curves, Gaussian processes and random effects."""
