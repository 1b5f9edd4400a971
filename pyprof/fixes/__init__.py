"""The catalogue of fixes. Each is one file, which says how to detect a fault, its remedy, and what that changes."""
