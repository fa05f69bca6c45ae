"""The mixed model for repeated measures: from a formula, through REML, to contrasts and tables."""

from trialwright.studies.analyses.mmrm.analysis import MMRM as MMRM
