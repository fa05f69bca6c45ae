"""The tidy table of a trial, and the checked views of it that models take."""
