"""Reads the SQLite databases of Nsight Systems and nvprof, which both record through CUPTI."""
