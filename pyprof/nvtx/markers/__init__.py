"""Runs each op inside a range that names its arguments, its module and its line of user code."""
