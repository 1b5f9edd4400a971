"""Python's own file functions, made to work on the overlay. `shutil`, `pathlib` and imports are built on them."""

import errno
import fcntl
import io
import os
import sys
from collections.abc import Callable
from functools import partial, update_wrapper
from types import BuiltinFunctionType, SimpleNamespace
from typing import Any

from pyprof.launch.protection.redirection.listing import Entry, Listing
from pyprof.launch.protection.redirection.overlay import Overlay, Place, failure, real

_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_READERS = ("stat", "statvfs", "pathconf", "chdir", "listxattr", "getxattr")
_METADATA_WRITERS = ("chmod", "chown", "utime", "chflags", "setxattr", "removexattr")
_OF_TWO_PATHS = ("rename", "replace", "link", "symlink")
_MOST_PATH_BYTES = 1024  # on macOS
_real_io = SimpleNamespace(open=io.open)


def _path_of(descriptor: int) -> str:
    if sys.platform == "darwin":
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(_MOST_PATH_BYTES)).rstrip(b"\0"))
    return real.readlink(f"/proc/self/fd/{descriptor}")


def _typed_like(given: Any, text: str) -> Any:
    return os.fsencode(text) if not isinstance(given, int) and isinstance(os.fspath(given), bytes) else text


class FileCalls:
    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay

    def replacements(self) -> dict[Any, Callable[..., Any]]:
        """Each built-in function, with the one that replaces it."""
        by_name: dict[str, Callable[..., Any]] = {
            **{name: partial(self._read, name) for name in _READERS},
            **{name: partial(self._change_metadata, name) for name in _METADATA_WRITERS},
            **{name: partial(self._create, name) for name in ("mkdir", "mkfifo", "mknod")},
            **{
                name: partial(self._remove, is_folder=name == "rmdir")
                for name in ("remove", "unlink", "rmdir")
            },
            "lstat": partial(self._read, "stat", follow_symlinks=False),
            "lchown": partial(self._change_metadata, "chown", follow_symlinks=False),
            "access": self._access,
            "open": self._open_descriptor,
            "readlink": self._readlink,
            "listdir": self._listdir,
            "scandir": self._scandir,
            "getcwd": lambda: self._overlay.name_of(real.getcwd()),
            "truncate": self._truncate,
            "rename": self._rename,
            "replace": self._rename,
            "link": self._link,
            "symlink": self._symlink,
        }
        present = {getattr(real, name): call for name, call in by_name.items() if hasattr(real, name)}
        return present | {_real_io.open: self._open_file}

    def _find(self, path: Any, dir_fd: int | None = None, follow: bool = True) -> Place:
        text = _path_of(path) if isinstance(path, int) else os.fsdecode(path)
        if not text:
            raise failure(errno.ENOENT, text)
        return self._overlay.find(text if dir_fd is None else os.path.join(_path_of(dir_fd), text), follow)

    def _find_to_change(self, path: Any, dir_fd: int | None = None, follow: bool = False) -> Place:
        if not follow:
            path = os.fsdecode(path).rstrip("/") or path
        place = self._find(path, dir_fd, follow)
        self._overlay.note_change(os.fsdecode(path) if dir_fd is None else place.name, place)
        return place

    def _read(self, function: str, path: Any, *args: Any, **kwargs: Any) -> Any:
        if path != "" and not isinstance(path, int):
            place = self._find(path, kwargs.get("dir_fd"), kwargs.get("follow_symlinks", True))
            path = place.source if place.is_diverted else path
        return getattr(real, function)(path, *args, **kwargs)

    def _access(self, *args: Any, **kwargs: Any) -> bool:
        try:
            return self._read("access", *args, **kwargs)
        except OSError:
            return False

    def _change_metadata(self, function: str, path: Any, *args: Any, **kwargs: Any) -> None:
        """Change only the script's own files. A real file is not worth copying for its mode or its times."""
        place = self._find(path, kwargs.get("dir_fd"), kwargs.get("follow_symlinks", True))
        if isinstance(path, int):
            if place.source == place.twin:
                getattr(real, function)(path, *args, **kwargs)
            return
        real.lstat(place.source)  # `Path.touch` relies on the error.
        if place.source == place.twin:
            getattr(real, function)(place.twin, *args, **kwargs)

    def _open_file(self, file: Any, *args: Any, **kwargs: Any) -> Any:
        if (
            kwargs.get("opener") is None and len(args) < 7
        ):  # The script's own opener, the seventh argument, calls `os.open`.
            kwargs["opener"] = partial(self._open_descriptor, mode=0o666)
        return _real_io.open(file, *args, **kwargs)

    def _open_descriptor(self, path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> int:
        is_new = bool(flags & os.O_CREAT and flags & os.O_EXCL)
        follow = not (is_new or flags & os.O_NOFOLLOW)
        if not flags & _WRITES:
            place = self._find(path, dir_fd, follow)
            return real.open(place.source if place.is_diverted else path, flags, mode, dir_fd=dir_fd)
        place = self._find_to_change(path, dir_fd, follow)
        if is_new:
            return real.open(self._overlay.to_create(place), flags, mode)
        if not follow and os.path.islink(place.name):
            raise failure(errno.ELOOP, place.name)
        if not flags & os.O_CREAT:
            real.stat(place.source)
        return real.open(self._overlay.to_write(place, keeps_content=not flags & os.O_TRUNC), flags, mode)

    def _truncate(self, path: Any, length: int) -> None:
        if isinstance(path, int):
            os.ftruncate(path, length)
            return
        with open(self._open_descriptor(path, os.O_WRONLY | (0 if length else os.O_TRUNC)), "wb") as file:
            file.truncate(length)

    def _readlink(self, path: Any, *, dir_fd: int | None = None) -> Any:
        return _typed_like(path, real.readlink(self._find(path, dir_fd, follow=False).source))

    def _listdir(self, path: Any = None) -> list[Any]:
        path = "." if path is None else path
        return [_typed_like(path, name) for name in self._overlay.names_in(self._find(path))]

    def _scandir(self, path: Any = None) -> Any:
        path = "." if path is None else path
        folder = self._find(path)
        if not (folder.is_diverted or self._overlay.is_merged(folder)):
            return real.scandir(path)
        prefix = "" if isinstance(path, int) else os.fsdecode(path)
        return Listing(
            Entry(
                _typed_like(path, name),
                _typed_like(path, os.path.join(prefix, name)),
                os.path.join(folder.name, name),
            )
            for name in self._overlay.names_in(folder)
        )

    def _create(self, function: str, path: Any, *args: Any, dir_fd: int | None = None, **kwargs: Any) -> None:
        place = self._find(os.fsdecode(path).rstrip("/") or path, dir_fd, follow=False)
        getattr(real, function)(self._overlay.to_create(place), *args, **kwargs)

    def _remove(self, path: Any, *, is_folder: bool, dir_fd: int | None = None) -> None:
        self._overlay.remove(self._find_to_change(path, dir_fd), is_folder)

    def _rename(
        self, src: Any, dst: Any, *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None
    ) -> None:
        self._overlay.rename(self._find_to_change(src, src_dir_fd), self._find_to_change(dst, dst_dir_fd))

    def _link(
        self,
        src: Any,
        dst: Any,
        *,
        src_dir_fd: int | None = None,
        dst_dir_fd: int | None = None,
        follow_symlinks: bool = True,
    ) -> None:
        self._overlay.link(
            self._find(src, src_dir_fd, follow_symlinks), self._find_to_change(dst, dst_dir_fd)
        )

    def _symlink(
        self, src: Any, dst: Any, target_is_directory: bool = False, *, dir_fd: int | None = None
    ) -> None:
        real.symlink(src, self._overlay.to_create(self._find_to_change(dst, dir_fd)))


class _StandIn:
    """Like a built-in function, and unlike a Python one, it does not become a method when a class holds it."""

    def __init__(self, original: Any, replacement: Callable[..., Any]) -> None:
        update_wrapper(self, original)
        self._name, self._replacement = original.__name__, replacement

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return self._replacement(*args, **kwargs)
        except OSError as error:
            # As the built-in function would raise it: with the paths as they were given, and none of our frames.
            paths = [os.fspath(each) for each in args[:2] if isinstance(each, (str, bytes, os.PathLike))]
            if error.filename is not None and paths:
                error.filename = paths[0]
                if self._name in _OF_TWO_PATHS:
                    error.filename2 = paths[-1]
            raise error.with_traceback(None)  # noqa: B904

    def __reduce__(self) -> str:
        return self._name


def redirect_file_calls(overlay: Overlay) -> None:
    replacements = FileCalls(overlay).replacements()
    stand_ins = {original: _StandIn(original, call) for original, call in replacements.items()}
    for supported in (
        os.supports_dir_fd,
        os.supports_fd,
        os.supports_follow_symlinks,
        os.supports_effective_ids,
    ):
        supported.update([stand_ins[original] for original in supported & stand_ins.keys()])
    # Modules that are loaded already, and their classes, may hold these functions under any name.
    modules = [module for module in sys.modules.values() if hasattr(module, "__dict__")]
    classes = {value for module in modules for value in vars(module).values() if type(value) is type}
    for owner in (*modules, *classes):
        for name, value in list(vars(owner).items()):
            function = value.__func__ if type(value) is staticmethod else value
            if type(function) is BuiltinFunctionType and function in stand_ins:
                setattr(owner, name, stand_ins[function])
