"""A fit beside its data: predictive checks, residuals, crosswalks and item information."""
