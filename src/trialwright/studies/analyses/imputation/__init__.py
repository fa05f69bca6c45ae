"""Missing scores imputed under a stated assumption, and how far that may be wrong before the result changes."""

from trialwright.studies.analyses.imputation.analysis import Imputation as Imputation
