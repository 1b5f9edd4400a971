"""`no-gc-collect`: a loop stops searching all of Python's objects for cycles."""

import gc

from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.fixes.patches.child.hooks.repeated_calls import drop_repeated_calls


def install(attempt: Attempt) -> None:
    drop_repeated_calls(attempt, gc, "collect", "gc.collect()", result=0)
