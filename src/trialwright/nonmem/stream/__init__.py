"""A control stream's text to its records, options and statements. Knows no models."""
