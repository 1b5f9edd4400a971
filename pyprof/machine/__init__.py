"""Checks of the machine that pyprof runs on: what can record here, its peak rates, and the self-test."""
