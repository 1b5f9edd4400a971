"""Fixes for ranks that wait for each other."""
