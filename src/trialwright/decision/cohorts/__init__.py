"""Cohorts that earn QALYs and costs in health states."""
