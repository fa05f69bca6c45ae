"""Tests of several hypotheses at once."""
