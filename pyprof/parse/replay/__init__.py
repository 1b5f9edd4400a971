"""Gives an op to kernels that have none, such as those of a graph replay, by finding the same kernels elsewhere."""
