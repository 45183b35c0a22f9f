"""Numba loops for work that only the CPU does: graphs, matchings and counts."""
