"""Results that grow with a rank's collectives, and that are needed only one at a time, wait in a temporary file."""

import pickle
import weakref
import zlib
from array import array
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import accumulate
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import Any, TypeVar

from pyprof.model.errors import PyprofError

Key = TypeVar("Key")
Value = TypeVar("Value")

BYTES_IN_MEMORY = 1 << 20  # enough that a small job never touches the disk
BYTES_PER_FILE = 1 << 28  # then a new one is begun, so that a worker that never rests still frees the old


class _Shelf:
    """A temporary file, which stays open for as long as anything that is stored in it is in use."""

    def __init__(self) -> None:
        self._file, self._lock, self.size = SpooledTemporaryFile(BYTES_IN_MEMORY), Lock(), 0  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, data: bytes) -> int:
        with self._lock:
            offset = self._file.seek(self.size)
            try:
                self.size += self._file.write(data)
                self._file.flush()
            except OSError as error:
                raise PyprofError(
                    f"cannot keep the ranks' results in a temporary file: {error}; set TMPDIR"
                ) from error
        return offset

    def get(self, start: int, end: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(end - start)


_in_use: "weakref.WeakSet[_Shelf]" = weakref.WeakSet()
_choosing = Lock()


def _shelf_with_room() -> _Shelf:
    with _choosing:
        shelf = next((each for each in _in_use if each.size < BYTES_PER_FILE), None) or _Shelf()
        _in_use.add(shelf)
    return shelf


@lru_cache(maxsize=64)
def _numbered(keys: tuple[Any, ...]) -> dict[Any, int]:
    """Most ranks have the same keys, and so share one dictionary."""
    return {key: number for number, key in enumerate(keys)}


class Shelved(Mapping[Key, Value]):
    """A mapping whose values wait in a temporary file. Each look-up gives a new copy, and pickling moves them."""

    def __init__(self, values: Mapping[Key, Value]) -> None:
        packed = [zlib.compress(pickle.dumps(value), 1) for value in values.values()]
        self.__setstate__(
            (tuple(values), array("q", accumulate(map(len, packed), initial=0)), b"".join(packed))
        )

    def __getstate__(self) -> tuple[tuple[Key, ...], "array[int]", bytes]:
        return tuple(self), self._bounds, self._shelf.get(self._offset, self._offset + self._bounds[-1])

    def __setstate__(self, state: tuple[tuple[Key, ...], "array[int]", bytes]) -> None:
        keys, self._bounds, data = state
        self._numbers: dict[Key, int] = _numbered(keys)
        self._shelf = _shelf_with_room()
        self._offset = self._shelf.put(data)

    def __getitem__(self, key: Key) -> Value:
        number = self._numbers[key]
        start, end = (self._offset + bound for bound in self._bounds[number : number + 2])
        value: Value = pickle.loads(zlib.decompress(self._shelf.get(start, end)))
        return value

    def __contains__(self, key: object) -> bool:
        return key in self._numbers

    def __iter__(self) -> Iterator[Key]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._numbers)
