"""Choosing among candidates by how well they forecast rows that they have not seen."""
