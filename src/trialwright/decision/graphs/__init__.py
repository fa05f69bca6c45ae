"""A finished influence diagram: its nodes, their draws and their values."""
