"""Fixes that replace several kernels with one."""
