"""The model function, made into parameters and a graph."""
