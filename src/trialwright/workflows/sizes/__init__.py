"""The size of a trial that has no pilot."""
