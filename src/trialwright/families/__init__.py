"""The distributions that an endpoint can have, one to a file. `family.py` has the contract that all keep."""
