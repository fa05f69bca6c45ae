"""Designs, and virtual trials of them."""
