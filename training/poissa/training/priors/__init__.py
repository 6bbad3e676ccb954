"""Priors on coefficients and hyperparameters, and the vector θ that holds the hyperparameters."""
