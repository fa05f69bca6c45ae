"""The standard models, and whole analyses."""
