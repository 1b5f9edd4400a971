"""Keeps a script that we run for our own ends from changing the user's files, and from sending its results.

The operating system forbids every write outside a scratch folder (`linux`, `macos`). So that the script
still runs, each of its Python processes sends its writes to that folder (`redirection`).
"""
