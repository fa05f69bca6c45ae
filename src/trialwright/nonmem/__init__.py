"""NONMEM control streams: read, translated to an ordinary model, and compared with NONMEM's results."""
