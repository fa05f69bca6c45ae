"""The parts of a saved fit. docs/saving.md defines the format; no name in it may change within a version."""
