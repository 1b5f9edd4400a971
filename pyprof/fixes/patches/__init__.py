"""Fixes that can be applied to a running script. Only `child/` imports torch, and nothing here imports Polars."""
