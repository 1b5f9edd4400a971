"""A program that gives up the right to change files, for itself and all that it starts, and then runs a command."""

import errno
import os
import sys
from glob import glob

from landlockpy import AccessFS, AccessNet, Ruleset, Scope

from pyprof.launch.protection.scratch import Scratch
from pyprof.launch.protection.shared_memory import SHARED_MEMORY, seal_stored_files
from pyprof.model.errors import PyprofError

_WRITING = AccessFS.WRITE_FILE | AccessFS.TRUNCATE
_SHARING_MEMORY = _WRITING | AccessFS.MAKE_REG | AccessFS.REMOVE_FILE
_CHANGING = (
    _SHARING_MEMORY
    | AccessFS.MAKE_DIR
    | AccessFS.REMOVE_DIR
    | AccessFS.MAKE_SYM
    | AccessFS.MAKE_SOCK
    | AccessFS.MAKE_FIFO
    | AccessFS.REFER
)
# A new device file in the scratch folder could stand for a disk.
_MAKING_DEVICES = AccessFS.MAKE_CHAR | AccessFS.MAKE_BLOCK
_BASIC_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")
_ACCELERATORS = ("nvidia*", "gdrdrv", "kfd", "dri", "dxg", "accel", "infiniband")

# Landlock has no rule for changes to a file's metadata. The numbers are fchmodat2, setxattrat,
# removexattrat and file_setattr, which are the same on every processor, and too new for libseccomp's names.
_METADATA_CALLS = (
    *("chmod", "fchmod", "fchmodat", "chown", "fchown", "lchown", "fchownat"),
    *("utime", "utimes", "futimesat", "utimensat"),
    *("setxattr", "lsetxattr", "fsetxattr", "removexattr", "lremovexattr", "fremovexattr"),
    *(452, 463, 466, 469),
)
_ATTRIBUTE_REQUESTS = (0x40086602, 0x401C5820)  # chattr's FS_IOC_SETFLAGS and FS_IOC_FSSETXATTR


def main() -> None:
    scratch, command = Scratch(sys.argv[1]), sys.argv[2:]
    try:
        seal_stored_files(scratch.folder)
        _restrict_paths(scratch.folder)
        _close_landlocks_gaps()
    except PyprofError as reason:
        with open(scratch.refusal, "w") as file:
            file.write(str(reason))
        sys.exit(1)
    os.execvp(command[0], command)


def _restrict_paths(scratch: str) -> None:
    devices = [path for name in (*_BASIC_DEVICES, *_ACCELERATORS) for path in glob(f"/dev/{name}")]
    allowed = {
        **dict.fromkeys(devices, AccessFS.WRITE_FILE),
        "/proc": _WRITING,  # CUDA does not start unless it can name its threads there.
        SHARED_MEMORY: _SHARING_MEMORY,
        scratch: _CHANGING,
    }
    try:
        with Ruleset(
            handled_fs=_CHANGING | _MAKING_DEVICES, handled_net=AccessNet.NONE, scoped=Scope.SIGNAL
        ) as rules:
            for path in filter(os.path.exists, allowed):
                rules.allow_path(path, allowed[path])
            rules.restrict()
    except OSError as error:
        raise PyprofError(
            f"Landlock is not available ({error.strerror}); it needs Linux 5.13 or later, "
            "with Landlock switched on, and in a container the right to call it"
        ) from error


def _close_landlocks_gaps() -> None:
    """Filter the system calls that Landlock ignores. Seccomp sees no paths, so this covers the scratch folder too."""
    try:
        import pyseccomp as seccomp
    except (RuntimeError, OSError) as error:
        raise PyprofError("the system's libseccomp is not installed") from error

    def masked(position: int, mask: int, value: int) -> seccomp.Arg:
        return seccomp.Arg(position, seccomp.MASKED_EQ, mask, value)

    rules = seccomp.SyscallFilter(seccomp.ALLOW)
    skip, deny, absent = seccomp.ERRNO(0), seccomp.ERRNO(errno.EACCES), seccomp.ERRNO(errno.ENOSYS)
    for call in _METADATA_CALLS:  # These pretend to succeed, because copying a file ends with one.
        rules.add_rule(skip, call)
    for request in _ATTRIBUTE_REQUESTS:
        rules.add_rule(deny, "ioctl", masked(1, 0xFFFFFFFF, request))
    # Before Linux 6.2, Landlock lets a file be emptied by any call that does not open it for writing.
    rules.add_rule(deny, "truncate")
    for call, position in (("open", 1), ("openat", 2)):
        for access in (os.O_RDONLY, os.O_ACCMODE):
            rules.add_rule(deny, call, masked(position, os.O_ACCMODE | os.O_TRUNC, access | os.O_TRUNC))
    for call in ("openat2", "io_uring_setup"):  # They hide their arguments; callers fall back on older calls.
        rules.add_rule(absent, call)
    try:
        rules.load()
    except OSError as error:
        raise PyprofError(f"the kernel takes no seccomp filter ({error.strerror})") from error
