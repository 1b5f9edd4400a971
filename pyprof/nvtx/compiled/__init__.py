"""Finds the module and line of each kernel that Inductor generated, from the texts that it keeps with a graph."""
