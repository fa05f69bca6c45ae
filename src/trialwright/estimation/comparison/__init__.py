"""Fits side by side: rankings, nested models and likelihood ratios."""
