"""The search for the maximum of the likelihood. Read in this order:

solving.py       the whole: Laplace's approximation first, and then the true likelihood from its optimum
strategies.py    the other places to start from, when each is tried, and the one rule that accepts a result
climb.py         from one start to the nearest maximum of Laplace's approximation, by descent.py and curvature.py
quadrature.py    the same for the true likelihood; importance.py and branches.py do it for many random effects
undetermined.py  what a maximum leaves open; with separation.py

The code minimises: a point's `value` is minus the log-likelihood, so a lower one is better. A "decrement" is
Newton's, g' inv(H) g: the squared distance to the optimum in standard errors, and twice the gain that is left.
"""
