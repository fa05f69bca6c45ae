"""Model-based clinical trials: fit, check, power, decide."""

from trialwright.errors import InputError as InputError
from trialwright.lazy import lazy_names

__version__ = "0.1.0"

# Names are imported on first use, so that `import trialwright` and `--help` start at once.
_NAMES = {
    "data": ["Data", "read"],
    "expressions.functions": ["expit", "log_gamma", "logit", "softplus", "where"],
    "families.bernoulli": ["Bernoulli"],
    "families.beta": ["Beta"],
    "families.beta_binomial": ["BetaBinomial"],
    "families.binomial": ["Binomial"],
    "families.bounded_integer": ["BoundedInteger"],
    "families.censored_normal": ["CensoredNormal"],
    "families.coarsened_grid": ["CoarsenedGrid"],
    "families.family": ["Family"],
    "families.continuous_markov": ["ContinuousMarkov"],
    "families.generalized_poisson": ["GeneralizedPoisson"],
    "families.graded_response": ["GradedResponse"],
    "families.markov_inflated": ["MarkovInflated"],
    "families.zero_inflated": ["ZeroInflated"],
    "families.logit_normal": ["LogitNormal"],
    "families.negative_binomial": ["NegativeBinomial"],
    "families.normal": ["Normal"],
    "families.ordinal": ["Ordinal"],
    "families.poisson": ["Poisson"],
    "families.serial": ["AR1", "OrnsteinUhlenbeck", "Wiener"],
    "modeling.model": ["Model", "model"],
    "modeling.questionnaire": ["questionnaire"],
    "modeling.scales": ["SCALES"],
    "modeling.smooth_cutpoints": ["smooth_cutpoints"],
    "estimation.storage.files": ["load"],
    "simulation.design": ["Arm", "Design"],
    "simulation.derived": ["Total"],
    "simulation.dropout": ["Dropout"],
    "simulation.trials": ["simulate"],
    "studies.analyses.ancova": ["ANCOVA"],
    "studies.uncertainty.bootstrap": ["bootstrap"],
    "studies.analyses.model_averaging": ["ModelAveraging"],
    "studies.analyses.model_tests": ["LikelihoodRatio", "Wald"],
    "studies.analyses.by_visit.regression": ["VisitRegression"],
    "studies.analyses.analysis": ["Analysis", "Finding"],
    "studies.analyses.mmrm": ["MMRM"],
    "studies.power.study": ["power"],
    "studies.running.checkpoints": ["AsStored"],
    "studies.uncertainty.profile": ["profile"],
    "studies.analyses.randomization": ["RandomizationTest", "randomization_test"],
    "studies.uncertainty.resampling": ["sir"],
    "studies.searches.covariates": ["search_covariates"],
    "studies.searches.models": ["search_models"],
    "studies.uncertainty.derived": ["derive"],
    "studies.effects.treatment": ["treatment_effect"],
    "diagnostics.scales.crosswalk": ["crosswalk"],
    "diagnostics.patients.influence": ["influence"],
    "diagnostics.scales.items": ["item_curves", "item_information"],
    "diagnostics.patients.covariates": ["covariate_check"],
    "diagnostics.patients.fits": ["individual_fits", "simulated_patients"],
    "diagnostics.residuals.residuals": ["residuals"],
    "diagnostics.scales.unmeasured": ["predict_scales"],
    "diagnostics.predictive.vpc": ["vpc"],
    "diagnostics.residuals.weighted": ["weighted_residuals"],
    "workflows.analysis.analysis": ["analyze"],
    "workflows.report.report": ["report"],
    "workflows.design_value.trial_value": ["trial_value"],
    "workflows.joint": ["joint_fit"],
    "estimation.comparison.ranking": ["compare"],
    "estimation.results.fit": ["Fit"],
    "estimation.fitting": ["fit"],
    "workflows.example": ["example_trial"],
    "workflows.standard": ["standard_fit"],
}
_HOMES = {name: home for home, names in _NAMES.items() for name in names}
_MODULES = {"curves": "modeling.curves", "decision": "decision", "pain": "workflows.pain", "rates": "rates"}

__all__ = ["InputError", *_HOMES, *_MODULES]
__getattr__, __dir__ = lazy_names(globals(), _HOMES, _MODULES)
