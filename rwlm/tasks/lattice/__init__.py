"""Lattice rescoring: one search, and what is made of its result."""
