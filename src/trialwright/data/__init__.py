"""Files and frames, made into a checked table. Knows no models."""

from trialwright.data.names import find_column
from trialwright.data.reading import read
from trialwright.data.tables import read_table
from trialwright.data.trial import Data

__all__ = ["Data", "find_column", "read", "read_table"]
