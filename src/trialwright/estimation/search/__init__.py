"""The search for the maximum of the likelihood. Read in this order:

solving.py          the whole: Laplace's approximation first, and then the true likelihood from its maximum
starts.py           makes the model's own values a usable start; cutpoints.py gives cutpoints theirs
climb.py            from one start to the nearest maximum of Laplace's approximation, by descent.py and curvature.py
sample.py           in a large trial, lets a sample of the subjects lead that climb
strategies.py       the other places to start from, and when each is tried; roles.py tells the parameters apart
optimum.py          where a search ended, and the one rule for accepting a result
undetermined.py     what a maximum leaves open; with separation.py
solver_error.py     makes the steps of differential equations fine enough
true_likelihood.py  on from Laplace's maximum, by quadrature.py or by importance.py with branches.py
record.py           what the user sees of all this, as `fit.search`

The code minimises: a point's `value` is minus the log-likelihood, so lower is better, and a "gain" is a fall in it.

x, coordinates  the parameters without their bounds, such as a half-life's log; see likelihood/coordinates.py
decrement       Newton's, g' inv(H) g: the squared distance to the optimum in standard errors, and twice the gain left
unit, mode      a subject in one class of the mixtures; and its most probable random effects
plateau, ridge  where the likelihood no longer depends on one coordinate; or on a combination of several
cliff           where a unit's mode vanishes, so that Laplace's approximation jumps
"""
