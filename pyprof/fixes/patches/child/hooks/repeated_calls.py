"""Drops a call that a line of the user's makes again and again."""

from functools import wraps
from typing import Any

from pyprof.fixes.patches.changes import DeleteCall, Site
from pyprof.fixes.patches.child.hooks import frames
from pyprof.fixes.patches.child.hooks.attempt import Attempt
from pyprof.nvtx.private import never_compiled


def drop_repeated_calls(attempt: Attempt, owner: Any, name: str, title: str, result: Any = None) -> None:
    """A line's first call is made, since one that is never repeated may well be needed, and costs the steps nothing."""
    function = getattr(owner, name)
    seen: set[Site] = set()

    @wraps(function)
    @never_compiled
    def called(*args: Any, **kwargs: Any) -> Any:
        frame = next(frames.stack(), None)
        if frame and frames.is_users(frame):
            site = frames.site_of(frame)
            if site in seen:
                attempt.applied(f"a loop called {title}", DeleteCall(site, f"Take {title} out of the loop."))
                if attempt.acts:
                    return result
            seen.add(site)
        return function(*args, **kwargs)

    attempt.otherwise = lambda: ("already on", f"no loop calls {title}")
    attempt.patches.replace(owner, name, called)
