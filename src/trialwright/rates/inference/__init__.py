"""Estimates, tests and intervals of two rates, for many trials at once."""
