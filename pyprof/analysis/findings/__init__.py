"""Looks for the catalogue's faults in a run and ranks them. The fixes themselves are in `pyprof.fixes`."""
