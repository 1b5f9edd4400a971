"""Fixes for a device that waits for the host."""
