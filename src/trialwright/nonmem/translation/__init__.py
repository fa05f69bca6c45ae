"""From a stream's code to a model function."""
