"""How much torch's caching allocator reserves for one stream's requests, with its default settings.

It takes the smallest free block that fits, splits off what is left, and joins free neighbours again. Only when
nothing fits does it reserve another segment, and it gives none back.
"""

from bisect import bisect_left, insort
from collections.abc import Iterable

_MIB = 2**20
# Small requests have a pool of their own. They and middling ones get segments of a fixed size.
_LARGEST_SMALL, _SMALL_SEGMENT = _MIB, 2 * _MIB
_LEAST_LARGE, _MIDDLING_SEGMENT = 10 * _MIB, 20 * _MIB
_ROUNDING = 2 * _MIB
_LEAST_SMALL_REST = 512


class _Pool:
    def __init__(self, least_rest: int) -> None:
        self.reserved = 0
        self._least_rest = least_rest  # less than this is left in the block that is handed out
        self._free: list[tuple[int, int]] = []  # size and address, in order
        self._size_at: dict[int, int] = {}  # of the free block that starts at an address
        self._start_before: dict[int, int] = {}  # of the free block that ends there
        self._next_segment = 0

    def take(self, size: int) -> tuple[int, int]:
        """The address and the size of the block."""
        place = bisect_left(self._free, (size, 0))
        if place < len(self._free):
            found, address = self._free[place]
            self._remove(address)
        else:
            found, address = _segment_for(size), self._next_segment
            self.reserved += found
            self._next_segment += found + 1  # Blocks of two segments are never neighbours.
        if found - size < self._least_rest:
            return address, found
        self._add(address + size, found - size)
        return address, size

    def give_back(self, address: int, size: int) -> None:
        if address + size in self._size_at:
            size += self._remove(address + size)
        if address in self._start_before:
            address = self._start_before[address]
            size += self._remove(address)
        self._add(address, size)

    def _add(self, address: int, size: int) -> None:
        insort(self._free, (size, address))
        self._size_at[address], self._start_before[address + size] = size, address

    def _remove(self, address: int) -> int:
        size = self._size_at.pop(address)
        del self._start_before[address + size], self._free[bisect_left(self._free, (size, address))]
        return size


def _segment_for(size: int) -> int:
    if size <= _LARGEST_SMALL:
        return _SMALL_SEGMENT
    return _MIDDLING_SEGMENT if size < _LEAST_LARGE else -(-size // _ROUNDING) * _ROUNDING


def reserved_for(changes: Iterable[tuple[int, int]]) -> int:
    """Each change is a block's number and its bytes, which are negative when it is given back."""
    small, large = _Pool(_LEAST_SMALL_REST), _Pool(_LARGEST_SMALL + 1)
    taken: dict[int, tuple[int, int]] = {}
    for block, size in changes:
        pool = small if abs(size) <= _LARGEST_SMALL else large
        if size > 0:
            taken[block] = pool.take(size)
        elif block in taken:
            pool.give_back(*taken.pop(block))
    return small.reserved + large.reserved
