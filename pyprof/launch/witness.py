"""A process that sits in the group of `pyprof run`, and reports each signal that reaches it.

Nothing in a signal says whether it was sent to one process or to many. One that the witness got too was
sent to many. It is run as a plain file, and imports nothing of ours.

Each line on stdin holds the script's process id, and is answered with a zero byte after all earlier signals.
"""

import os
import signal
import sys
from contextlib import suppress


def main() -> None:
    for number in map(int, sys.argv[1].split(",")):
        signal.signal(number, lambda *_: None)
    os.set_blocking(1, False)
    signal.set_wakeup_fd(1, warn_on_full_buffer=False)
    script = 0
    for line in sys.stdin.buffer:
        script = int(line)
        with suppress(OSError):
            os.write(1, b"\0")
    if script:  # `pyprof run` was killed, which is meant for the script.
        with suppress(ProcessLookupError):
            os.kill(script, signal.SIGKILL)


if __name__ == "__main__":
    main()
