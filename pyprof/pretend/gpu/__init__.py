"""Runs a script on a GPU that isn't there. Its tensors are CPU tensors with no memory behind them."""
