"""A stream's data set, by NM-TRAN's rules."""
