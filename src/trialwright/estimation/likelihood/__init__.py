"""The likelihood of a model on data, and its approximations, with their gradients."""
