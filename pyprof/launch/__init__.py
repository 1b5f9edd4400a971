"""Runs a user's script in a child process."""
