"""The results of `pyprof try`."""
