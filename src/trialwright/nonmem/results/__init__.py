"""What NONMEM found: the .ext and .phi files, and the listing."""
