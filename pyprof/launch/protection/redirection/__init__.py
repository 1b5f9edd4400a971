"""What each Python process of a protected script does to itself. It imports only the standard library."""
