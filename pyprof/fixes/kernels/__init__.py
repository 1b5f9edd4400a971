"""Fixes for single kernels that are slower than they need be, or not needed at all."""
