"""Fixes that lower the peak of memory. Each saving comes from replaying the allocations with the remedy applied."""
