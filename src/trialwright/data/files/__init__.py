"""Files and frames of any kind, as a table of clean cells. Knows no subjects or times."""
