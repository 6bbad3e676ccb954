"""Rows that depend on each other: random effects of groups, and correlated errors."""
