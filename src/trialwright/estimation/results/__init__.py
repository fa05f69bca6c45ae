"""A fit, and what is read from it."""
