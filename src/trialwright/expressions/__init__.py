"""The traced value that models are written in; special functions and their derivatives."""
