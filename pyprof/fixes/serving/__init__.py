"""Fixes for generating tokens. They need steps that are known to be prefill, decode or mixed."""
