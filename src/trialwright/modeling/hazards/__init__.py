"""Times to events: their records in the data, baseline hazards, and the integral of a hazard between rows."""
