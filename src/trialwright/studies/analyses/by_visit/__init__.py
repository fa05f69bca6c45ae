"""The treatment effect at each visit, with no shape assumed in time."""
