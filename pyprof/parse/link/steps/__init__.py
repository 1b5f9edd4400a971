"""Finds the training or inference steps of a trace."""
