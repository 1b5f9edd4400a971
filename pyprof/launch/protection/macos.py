"""Forbids writes outside the scratch folder on macOS, with a profile for its sandbox."""

import subprocess

# The last rule that matches decides. Shared memory has no path on macOS, so it stays allowed.
_PROFILE = """
(version 1)
(allow default)
(deny file-write* file-link)
(allow file-write* file-link (subpath (param "SCRATCH")))
(allow file-write-data
    (literal "/dev/null" "/dev/zero" "/dev/ptmx" "/dev/dtracehelper")
    (regex #"^/dev/(tty|fd/)"))
"""


def guard(scratch: str) -> list[str]:
    return ["/usr/bin/sandbox-exec", "-D", f"SCRATCH={scratch}", "-p", _PROFILE]


def obstacle(scratch: str) -> str | None:
    """Why the sandbox does not start, as happens inside another one."""
    try:
        trial = subprocess.run(
            [*guard(scratch), "/usr/bin/true"], capture_output=True, text=True, check=False
        )
    except OSError as error:
        return f"sandbox-exec does not start ({error.strerror})"
    return f"sandbox-exec fails ({trial.stderr.strip()})" if trial.returncode else None
