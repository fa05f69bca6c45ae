"""The trial as a decision: influence diagrams, Markov cohorts, and the value of information."""

from trialwright.lazy import lazy_names

# Names are imported on first use, so that the value of a table of draws does not wait for the diagrams.
_NAMES = {
    "cohorts.markov": ["Cohort"],
    "cohorts.partitioned": ["PartitionedSurvival"],
    "cohorts.survival": ["Survival"],
    "inputs.estimates": ["Estimates"],
    "inputs.multivariate": ["MultivariateNormal"],
    "results.base_case": ["BaseCase"],
    "diagram": ["Diagram"],
    "inputs.distributions": ["Beta", "Dirichlet", "Discrete", "Gamma", "LogNormal", "Normal", "Samples", "Uniform"],
    "economics": ["acceptability", "frontier"],
    "inputs.evidence": ["Between", "Estimate", "Events", "Near"],
    "results.exact": ["Solution"],
    "cohorts.life_tables": ["LifeTable", "probability_to_rate", "rate_to_probability"],
    "voi.perfect_information": ["evpi", "evppi", "information"],
    "results.results": ["Results"],
    "voi.sample_information": ["evsi", "evsi_from_summaries"],
    "voi.studies": ["BinaryStudy", "NormalStudy"],
    "voi.trial_size": ["Population", "enbs"],
}
_HOMES = {name: module for module, names in _NAMES.items() for name in names}
_MODULES = {"hpv": "hpv", "radiotherapy": "radiotherapy"}
__all__ = [*_HOMES, *_MODULES]
__getattr__, __dir__ = lazy_names(globals(), _HOMES, _MODULES)
