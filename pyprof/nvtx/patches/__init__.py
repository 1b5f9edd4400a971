"""Patches of torch, for what the dispatch mode cannot see and for what it would disturb."""
