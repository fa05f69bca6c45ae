"""Compartments between and at rows: the stages by which the subject loop advances them and applies doses."""
