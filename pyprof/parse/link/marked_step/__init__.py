"""Gives the timed steps the modules and lines of the marked step.

Markers slow a program down. So our recorder can mark one step, the *marked step*, and then record *timed
steps* that have only torch's own ranges.
"""
