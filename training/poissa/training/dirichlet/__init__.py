"""Dirichlet-process Poisson regression (Hartman and Dahl 2010): clusters, and `poisson/dp`."""
