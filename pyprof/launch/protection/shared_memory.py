"""Guards what the user keeps in /dev/shm, such as a data set.

Loaders and locks make their files there, and Landlock can't allow new files in a folder without allowing
changes to the old ones. So the old ones are mounted read-only, in a view that only the script has.
"""

import ctypes
import os
from contextlib import suppress
from pathlib import Path

from pyprof.model.errors import PyprofError

SHARED_MEMORY = "/dev/shm"
# What running programs keep there: semaphores, and the blocks of torch, Python, OpenMP, NCCL and CUDA.
_PROGRAMS_PREFIXES = ("sem.", "torch_", "psm_", "__KMP_", "nccl-", "cuda.shm.")
_NEW_MOUNTS, _NEW_USERS = 0x20000, 0x10000000  # CLONE_NEWNS and CLONE_NEWUSER; the next are mount's MS_ flags
_READ_ONLY, _REMOUNT, _BIND, _RECURSIVE, _SLAVE = 0x1, 0x20, 0x1000, 0x4000, 0x80000
_libc = ctypes.CDLL(None, use_errno=True)


def seal_stored_files(scratch: str) -> None:
    entries = [
        entry
        for entry in Path(SHARED_MEMORY).glob("*")
        if not entry.name.startswith(_PROGRAMS_PREFIXES)
        and not entry.is_symlink()
        and entry != Path(scratch)
        and os.access(entry, os.W_OK)
    ]
    if not entries:
        return
    if _can_seal(entries, scratch):
        _seal(entries, scratch)
    elif stored := next(filter(_looks_stored, entries), None):
        raise PyprofError(
            f"{stored} lies in shared memory, which a script must be able to write, "
            "and the system allows no private mount that would guard it"
        )


def _looks_stored(entry: Path) -> bool:
    """Whether it looks like the user's data. Programs make no folders, and give their blocks no extension."""
    return any(entry.iterdir()) if entry.is_dir() else entry.suffix[1:2].isalpha()


def _can_seal(entries: list[Path], scratch: str) -> bool:
    """Try the mounts in a forked child, because a namespace that proves useless can't be left again."""
    if (pid := os.fork()) == 0:
        try:
            _seal(entries, scratch)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(pid, 0)[1] == 0


def _seal(entries: list[Path], scratch: str) -> None:
    user, group = os.geteuid(), os.getegid()
    if _libc.unshare(_NEW_MOUNTS):  # Only root may do that without a user namespace.
        _check(_libc.unshare(_NEW_MOUNTS | _NEW_USERS))
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            Path("/proc/self", name).write_text(text)
    _mount("/", _RECURSIVE | _SLAVE)
    _mount(scratch, _BIND)  # It stays writable, even inside one of the entries.
    kept_flags = os.statvfs(SHARED_MEMORY).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
    for entry in entries:
        with suppress(FileNotFoundError):  # Its program has just removed it.
            _mount(entry, _BIND | _RECURSIVE)
            _mount(entry, _BIND | _REMOUNT | _READ_ONLY | kept_flags)
    os.chdir(os.getcwd())  # Otherwise the working folder would still be the writable one beneath the mount.


def _mount(path: str | Path, flags: int) -> None:
    _check(_libc.mount(os.fsencode(path), os.fsencode(path), None, ctypes.c_ulong(flags), None))


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
