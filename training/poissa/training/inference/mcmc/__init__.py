"""Markov chain Monte Carlo: nutpie's NUTS on our own log densities."""
