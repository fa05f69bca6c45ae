"""Files and frames, made into a checked table. Knows no models."""

from trialwright.data.files.tables import read_table
from trialwright.data.names import find_column
from trialwright.data.reading.steps import read
from trialwright.data.tidy.trial import Data

__all__ = ["Data", "find_column", "read", "read_table"]
