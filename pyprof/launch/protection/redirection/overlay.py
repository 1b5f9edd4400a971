"""The files as the script sees them: the real ones, beneath its own changes.

Each changed path has a *twin*, which is the script's version of it in the scratch folder. Each removed path has
a *mark* there, which hides the real one. Nothing is kept in memory, so all the script's processes see the same.
"""

import errno
import hashlib
import os
import stat
from contextlib import suppress
from functools import lru_cache
from types import SimpleNamespace
from typing import NamedTuple

from pyprof.launch.protection.scratch import Scratch

real = SimpleNamespace(**vars(os))  # the functions of `os`, as they are before any redirection
# A twin that is a link with this prefix stands for a real file, so that renaming a checkpoint copies nothing.
_STANDS_FOR = "/./."
_MOST_LINKS = 40  # as in Linux
_COPY_BYTES = 1 << 20
_MOST_OF_FREE_SPACE = 0.5  # that one copy may take, because other jobs need the disk too


class Place(NamedTuple):
    """Where a path leads in the overlay."""

    name: str  # the whole path, with no links in it
    twin: str  # where a change goes; the name itself for devices and for the scratch folder
    source: str  # where its content is now, if it exists
    is_diverted: bool  # the path as given no longer leads there


class _Step(NamedTuple):
    """One part of a path."""

    name: str
    has_twin: bool
    is_covered: bool  # the real entry, if there is one, is out of sight


def failure(code: int, path: str) -> OSError:
    return OSError(code, os.strerror(code), path)


def _exists(path: str) -> bool:
    return real.access(path, os.F_OK, follow_symlinks=False)


def _is_folder(path: str) -> bool:
    return _exists(path) and stat.S_ISDIR(real.lstat(path).st_mode)


def _link_target(path: str) -> str | None:
    try:
        return real.readlink(path)
    except OSError:
        return None


_real_link_target = lru_cache(maxsize=4096)(_link_target)  # The script can't change these.


def _make_folders(path: str) -> None:
    if not _exists(path):
        _make_folders(os.path.dirname(path))
        with suppress(FileExistsError):
            real.mkdir(path)


class Overlay:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._noted: set[str] = set()

    def name_of(self, path: str) -> str:
        """A twin's path is another name for the file that it stands for."""
        return path.removeprefix(self._scratch.twins) if path.startswith(f"{self._scratch.twins}/") else path

    def find(self, path: str, follow: bool = True) -> Place:
        """Follow a path as the kernel would, if the script's changes were real."""
        whole = path if path.startswith("/") else f"{real.getcwd()}/{path}"
        name = self.name_of(whole)
        pending, is_diverted, links = name.split("/")[::-1], name != whole, 0
        trail = [_Step("", has_twin=True, is_covered=False)]
        while pending:
            part = pending.pop()
            if part == ".." and len(trail) > 1:
                real.stat(f"{self._source(trail.pop())}/.")  # It must be a folder.
            if part in ("", ".", ".."):
                continue
            step = self._step(trail[-1], part)
            if step.name in ("/proc", "/sys") or (trail[-1].name == "/dev" and part != "shm"):
                device = "/".join([step.name, *reversed(pending)])
                return Place(device, device, device, is_diverted)
            is_diverted |= step.is_covered
            is_changing = step.is_covered or self._is_ours(step.name)
            target = _link_target(self._twin(step.name)) if is_changing else _real_link_target(step.name)
            if target and target.startswith(_STANDS_FOR) and not pending:
                return Place(step.name, self._twin(step.name), target.removeprefix(_STANDS_FOR), True)
            if target is None or not (pending or follow):
                trail.append(step)
                continue
            if (links := links + 1) > _MOST_LINKS:
                raise failure(errno.ELOOP, path)
            if target.startswith("/"):
                del trail[1:]
            pending += self.name_of(target).split("/")[::-1]
        name = trail[-1].name or "/"
        return Place(name, self._twin(name), self._source(trail[-1]) or "/", is_diverted)

    def _source(self, step: _Step) -> str:
        return self._twin(step.name) if step.is_covered else step.name

    def _step(self, parent: _Step, part: str) -> _Step:
        name = f"{parent.name}/{part}"
        if not parent.has_twin or name == self._scratch.folder:
            return _Step(name, False, parent.is_covered)
        has_twin = _exists(twin := self._twin(name))
        is_replaced = has_twin and not (_is_folder(twin) and _is_folder(name))  # Two folders merge.
        return _Step(name, has_twin, parent.is_covered or is_replaced or _exists(self._mark(name)))

    def _is_ours(self, name: str) -> bool:
        return f"{name}/".startswith(f"{self._scratch.folder}/")

    def _twin(self, name: str) -> str:
        return name if self._is_ours(name) else self._scratch.twins + name

    def _mark(self, name: str) -> str:
        return f"{self._scratch.removals}/{hashlib.sha256(os.fsencode(name)).hexdigest()}"

    def is_merged(self, folder: Place) -> bool:
        """Whether the script sees both a real folder's entries and its twin's."""
        return folder.twin != folder.source and _is_folder(folder.twin)

    def names_in(self, folder: Place) -> list[str]:
        names = real.listdir(folder.source)
        if not self.is_merged(folder):
            return names
        kept = [name for name in names if not _exists(self._mark(os.path.join(folder.name, name)))]
        return list(dict.fromkeys([*kept, *real.listdir(folder.twin)]))

    def to_write(self, place: Place, keeps_content: bool) -> str:
        """Prepare the twin, as a copy of the real file if its content is kept, and give its path."""
        if place.source == place.twin == place.name:
            return place.name
        _make_folders(os.path.dirname(place.twin))
        if place.source != place.twin and _exists(place.source):
            if _is_folder(place.source):
                _make_folders(place.twin)
            else:
                self._copy(place, keeps_content)
        return place.twin

    def _copy(self, place: Place, keeps_content: bool) -> None:
        status = real.stat(place.source)
        size = status.st_size if keeps_content else 0
        disk = real.statvfs(self._scratch.folder)
        if size > disk.f_bavail * disk.f_frsize * _MOST_OF_FREE_SPACE:
            reason = "pyprof has no room for a copy to change; set TMPDIR to a larger disk"
            raise OSError(errno.ENOSPC, reason, place.name)
        with suppress(FileNotFoundError):
            if _link_target(place.twin):
                real.unlink(place.twin)
        with open(real.open(place.twin, os.O_WRONLY | os.O_CREAT, status.st_mode | 0o600), "wb") as copy:
            if size:
                with open(real.open(place.source, os.O_RDONLY), "rb") as original:
                    while chunk := original.read(_COPY_BYTES):
                        copy.write(chunk)

    def to_create(self, place: Place) -> str:
        if _exists(place.source):
            raise failure(errno.EEXIST, place.name)
        return self.to_write(place, keeps_content=False)

    def gather(self, place: Place) -> str:
        """Complete a twin, with a link to each real file that it lacks, so that it can be read or moved alone."""
        is_folder = _is_folder(place.source)
        if place.source == place.twin or not _exists(place.source):
            return place.twin
        _make_folders(place.twin if is_folder else os.path.dirname(place.twin))
        if is_folder:
            for name in self.names_in(place):
                self.gather(self.find(os.path.join(place.name, name), follow=False))
        elif not _exists(place.twin):
            real.symlink(_link_target(place.source) or _STANDS_FOR + place.source, place.twin)
        return place.twin

    def remove(self, place: Place, is_folder: bool) -> None:
        if stat.S_ISDIR(real.lstat(place.source).st_mode) != is_folder:
            raise failure(errno.ENOTDIR if is_folder else errno.EISDIR, place.name)
        if is_folder and self.names_in(place):
            raise failure(errno.ENOTEMPTY, place.name)
        self._hide(place)
        if _exists(place.twin):
            (real.rmdir if is_folder else real.unlink)(place.twin)

    def _hide(self, place: Place) -> None:
        if place.twin != place.name and _exists(place.name):
            _make_folders(os.path.dirname(place.twin))
            real.close(real.open(self._mark(place.name), os.O_WRONLY | os.O_CREAT, 0o600))

    def rename(self, old: Place, new: Place) -> None:
        real.lstat(old.source)
        if old.name == new.name:
            return
        _make_folders(os.path.dirname(new.twin))
        self._move(self.gather(old), self.gather(new))
        self._hide(old)
        self._hide(new)

    def _move(self, old: str, new: str) -> None:
        try:
            real.rename(old, new)
        except OSError as error:
            if error.errno != errno.EXDEV:  # Before Linux 5.19, Landlock lets nothing move to another folder.
                raise
            if not _is_folder(old):
                if _is_folder(new):
                    raise failure(errno.EISDIR, new) from None
                self._duplicate(old, f"{new}.moving")
                real.rename(f"{new}.moving", new)
                real.unlink(old)
                return
            if _exists(new):
                real.rmdir(new)
            real.mkdir(new)
            for name in real.listdir(old):
                self._move(f"{old}/{name}", f"{new}/{name}")
            real.rmdir(old)

    def link(self, old: Place, new: Place) -> None:
        """Make a hard link between twins only, since a write through a link to a real file would change it."""
        if stat.S_ISDIR(real.lstat(old.source).st_mode):
            raise failure(errno.EPERM, old.name)
        source, twin = self.gather(old), self.to_create(new)
        try:
            real.link(source, twin, follow_symlinks=False)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            self._duplicate(source, twin)

    def _duplicate(self, source: str, twin: str) -> None:
        if target := _link_target(source):
            real.symlink(target, twin)
        else:
            self._copy(Place(source, twin, source, True), keeps_content=True)

    def note_change(self, given: str, place: Place) -> None:
        if place.twin == place.name or place.name in self._noted:
            return
        self._noted.add(place.name)
        descriptor = real.open(self._scratch.changes, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        real.write(descriptor, os.fsencode(f"{self.name_of(given)}\0{place.name}\0"))
        real.close(descriptor)

    def changes(self) -> list[tuple[str, str]]:
        """Each path that ended up changed, both as the script gave it and as an absolute path."""
        if not _exists(self._scratch.changes):
            return []
        with open(self._scratch.changes, "rb") as file:
            words = file.read().decode(errors="replace").split("\0")[:-1]
        pairs = zip(words[::2], words[1::2], strict=False)
        return [
            (given, name) for given, name in pairs if _exists(self._twin(name)) or _exists(self._mark(name))
        ]
