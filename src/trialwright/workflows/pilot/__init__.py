"""Simulated trials that are like a pilot."""
