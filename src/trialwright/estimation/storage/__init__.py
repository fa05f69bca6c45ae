"""The parts of a saved fit. docs/format.md defines the format; no name in it may change within a version."""
