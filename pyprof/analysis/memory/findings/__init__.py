"""Looks for the catalogue's faults of memory. The fixes themselves are in `pyprof.fixes.memory`."""
