"""A small process in pyprof's process group, which reports each signal that reaches it.

The script must get each signal once, so pyprof passes on only those that the script has not had. But nothing
in a signal, not even its `siginfo`, says whether it was sent to one process or to many. If the witness got it
too, it was sent to many. A separate process group for the script would not do instead: a scheduler such as
Slurm signals every process of a job, and a pager after `|` would lose the terminal to the script's group.

The witness also kills the script if pyprof is killed. Each line on its stdin names the process, or the group,
to kill then. It answers each line with a zero byte on stdout, after a byte for each signal that came earlier.
It is run as a plain file and imports nothing of ours, so that it starts quickly.
"""

import os
import signal
import sys
from contextlib import suppress


def main() -> None:
    for number in sys.argv[1].split(","):
        signal.signal(int(number), lambda *_: None)
    os.set_blocking(1, False)
    signal.set_wakeup_fd(1, warn_on_full_buffer=False)
    target = 0
    for line in sys.stdin.buffer:
        target = int(line)
        with suppress(OSError):
            os.write(1, b"\0")
    if target:  # The pipe has closed while the script runs, so pyprof was killed.
        with suppress(ProcessLookupError):
            os.kill(target, signal.SIGKILL)


if __name__ == "__main__":
    main()
