"""Sends each Python process's writes to the scratch folder. It imports only the standard library."""
