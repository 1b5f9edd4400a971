"""Starts and stops the tool that records the markers, and saves what it has recorded."""
