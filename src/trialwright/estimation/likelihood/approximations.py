"""NONMEM's approximations of the likelihood. Each is Laplace's formula, for a model that may be changed first."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Approximation:
    title: str
    uses_information: bool = False  # the expected curvature, in the place of the Hessian
    interaction: bool = True  # if not, a normal error's size is the one for random effects of 0
    is_linear: bool = False  # the mean is taken as linear in the random effects, about 0


APPROXIMATIONS = {
    "laplace": Approximation("Laplace's approximation"),
    "focei": Approximation("FOCE with interaction", uses_information=True),
    "laplace-no-interaction": Approximation("Laplace's approximation without interaction", interaction=False),
    "foce": Approximation("FOCE without interaction", uses_information=True, interaction=False),
    "fo": Approximation("the first-order approximation", uses_information=True, interaction=False, is_linear=True),
}
