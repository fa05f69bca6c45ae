"""Trials with interim looks."""
