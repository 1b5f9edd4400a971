"""Compares two runs: what changed, whether that is more than noise, and whether it exceeds a limit."""
