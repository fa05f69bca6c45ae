"""Maximum likelihood: modes, Laplace, quadrature and importance sampling, the optimiser, and the fit."""
