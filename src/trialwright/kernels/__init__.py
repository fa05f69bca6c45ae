"""Formulas to vector machine code, run on threads. Knows no statistics."""
