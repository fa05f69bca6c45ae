"""The classical analyses of a time to an event: Kaplan and Meier's curve, the log-rank test and Cox's model."""
