"""Checks of a model's events."""
