"""Trials whose endpoint is a rate with a random denominator: events among each subject's own number of trials."""

from trialwright.lazy import lazy_names
from trialwright.rates.comparison.comparison import Comparison, compare
from trialwright.rates.distributions.clustered import (
    ClusteredBinomial,
    ZeroTruncatedPoissonBinomial,
    icc_from_correlation,
)
from trialwright.rates.distributions.sizes import (
    ObservedSizes,
    PairedSizes,
    Sizes,
    ZeroTruncatedNegativeBinomial,
    ZeroTruncatedPoisson,
)
from trialwright.rates.inference.analysis import Analysis
from trialwright.rates.inference.counts import Arm, Counts
from trialwright.rates.inference.factors import variance_factor
from trialwright.rates.planning.enrolment import Screening, screening
from trialwright.rates.planning.options import make_plan
from trialwright.rates.planning.power import Power, SampleSize, power, sample_size, sample_size_from_pilot, simulate

__all__ = [
    "Analysis",
    "Arm",
    "ClusteredBinomial",
    "Comparison",
    "Counts",
    "ObservedSizes",
    "PairedSizes",
    "Power",
    "SampleSize",
    "Screening",
    "Sizes",
    "ZeroTruncatedNegativeBinomial",
    "ZeroTruncatedPoisson",
    "ZeroTruncatedPoissonBinomial",
    "compare",
    "icc_from_correlation",
    "make_plan",
    "power",
    "sample_size",
    "sample_size_from_pilot",
    "screening",
    "simulate",
    "variance_factor",
]

# Imported on first use, since they load matplotlib.
_PLOTS = "plot_rate_distribution", "plot_variance_factors", "plot_power_curves"
__getattr__, __dir__ = lazy_names(globals(), dict.fromkeys(_PLOTS, "plots"))
