"""Starts the ranks of a job on this machine as torchrun would, from a process that has not imported torch."""

import os
import socket
import sys


def become_a_rank(ranks: int) -> None:
    """Returns in each rank's new process. This one waits, and exits as the first rank to fail does."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # The store of the torchrun that started pyprof remembers earlier runs, so rank 0 serves a new one.
    os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port), TORCHELASTIC_USE_AGENT_STORE="False")
    os.environ.update(dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE", "ROLE_WORLD_SIZE"), str(ranks)))
    for rank in range(ranks):
        if os.fork() == 0:
            os.environ.update(dict.fromkeys(("RANK", "LOCAL_RANK", "ROLE_RANK"), str(rank)))
            return
    for _ in range(ranks):
        if code := os.waitstatus_to_exitcode(os.wait()[1]):
            sys.exit(128 - code if code < 0 else code)
    sys.exit(0)
