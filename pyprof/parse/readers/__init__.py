"""The readers. Each turns one profiler's format into events, and knows nothing about attribution."""
