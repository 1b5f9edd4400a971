"""Loads a pickle of plain data. It has no way to name or call anything, so nothing in the file can run.

Python's own unpickler, even with every name refused, allocates whatever a memo index asks for, and crashes
on a deep tuple as a key.
"""

import re
import struct
from collections.abc import Callable
from typing import Any

MAX_DEPTH = 1000
MAX_CONTAINERS = 10_000_000  # an allocator event takes two
_MAX_PENDING = 1_000_000  # values that wait for their container; Python writes a thousand at a time

_REFERENCE = re.compile(rb"h.|j....", re.DOTALL)
_REFERENCES = re.compile(rb"(?:h.|j....){1,1000}", re.DOTALL)
_LONG_RUN = 40  # bytes of references; a stack is such a run, and stacks repeat
_MOST_RUNS = 100_000
_CONSTANTS = {ord("N"): None, 0x88: True, 0x89: False}
_NUMBERS = {ord(code): struct.Struct(form) for code, form in (("M", "<H"), ("J", "<i"), ("G", ">d"))}
_NAMING = frozenset(b"c\x93i\x82\x83\x84PQRbo\x81\x92")


def _text(data: bytes) -> str:
    return data.decode(errors="replace")


def _integer(data: bytes) -> int:
    return int.from_bytes(data, "little", signed=True)


# The bytes of the length that comes first, and what the rest becomes.
_SIZED: dict[int, tuple[int, Callable[[bytes], Any]]] = {
    **{code: (width, _text) for code, width in ((0x8C, 1), (ord("X"), 4), (0x8D, 8))},
    **{code: (width, bytes) for code, width in ((ord("C"), 1), (ord("B"), 4), (0x8E, 8))},
    0x8A: (1, _integer),
}


class NotPlainError(ValueError):
    """The pickle cannot be loaded. The message is written to follow the words "is a pickle that"."""


def loads(data: bytes) -> Any:
    try:
        return _load(data)
    except (IndexError, struct.error) as error:
        raise NotPlainError("is cut off or damaged") from error
    except (KeyError, TypeError, AttributeError) as error:
        raise NotPlainError("is damaged") from error


def _load(data: bytes) -> Any:
    """Interpret the opcodes. A snapshot has tens of millions, so this is one loop with the commonest first."""
    stack: list[Any] = []
    outer: list[list[Any]] = []
    memo: dict[int, Any] = {}
    runs: dict[bytes, list[Any]] = {}
    at = containers = 0
    while True:
        code = data[at]
        at += 1
        if code == 0x68 or code == 0x6A:  # BINGET, LONG_BINGET
            if data[at + (1 if code == 0x68 else 4)] in b"hj":
                run = _REFERENCES.match(data, at - 1)[0]  # type: ignore[index]
                if (values := runs.get(run)) is None:
                    values = [memo[int.from_bytes(each[1:], "little")] for each in _REFERENCE.findall(run)]
                    if len(runs) < _MOST_RUNS or len(run) > _LONG_RUN:
                        runs[run] = values
                stack += values
                at += len(run) - 1
            elif code == 0x68:
                stack.append(memo[data[at]])
                at += 1
            else:
                stack.append(memo[int.from_bytes(data[at : at + 4], "little")])
                at += 4
        elif code == 0x94:  # MEMOIZE
            memo[len(memo)] = stack[-1]
            if len(memo) > 2 * MAX_CONTAINERS:
                raise NotPlainError(f"holds more than the limit of {2 * MAX_CONTAINERS:,} values")
        elif code == 0x4B:  # BININT1
            stack.append(data[at])
            at += 1
        elif code in _SIZED:
            width, convert = _SIZED[code]
            start = at + width
            at = start + int.from_bytes(data[at:start], "little")
            stack.append(convert(data[start:at]))
        elif code == 0x28:  # MARK
            outer.append(stack)
            stack = []
            if len(outer) > MAX_DEPTH:
                raise _too_deep()
        elif code in _NUMBERS:
            stack += _NUMBERS[code].unpack_from(data, at)
            at += _NUMBERS[code].size
        elif code in b"}])\x85\x86\x87t":
            if code == 0x74:  # TUPLE
                items, stack = stack, outer.pop()
            else:
                items = [stack.pop() for _ in range(code - 0x84)][::-1] if code > 0x84 else []
            stack.append({} if code == 0x7D else items)  # a tuple is read as a list
            containers += 1
            if containers > MAX_CONTAINERS:
                raise NotPlainError(f"holds more than the limit of {MAX_CONTAINERS:,} lists and dicts")
        elif code == 0x75:  # SETITEMS
            items, stack = stack, outer.pop()
            _set_items(stack[-1], items)
        elif code == 0x65:  # APPENDS
            items, stack = stack, outer.pop()
            stack[-1].extend(items)
        elif code == 0x61:  # APPEND
            item = stack.pop()
            stack[-1].append(item)
        elif code == 0x73:  # SETITEM
            item, key = stack.pop(), stack.pop()
            _set_items(stack[-1], [key, item])
        elif code in b"qr":  # BINPUT, LONG_BINPUT
            start, at = at, at + (1 if code == 0x71 else 4)
            if memo.setdefault(int.from_bytes(data[start:at], "little"), stack[-1]) is not stack[-1]:
                raise NotPlainError("is damaged")
        elif code in _CONSTANTS:
            stack.append(_CONSTANTS[code])
        elif code in b"\x80\x95":  # PROTO, FRAME
            at += 1 if code == 0x80 else 8
        elif code == 0x2E:  # STOP
            return stack.pop()
        elif code in _NAMING:
            raise NotPlainError("names a class or a function, which no snapshot does; none of it was run")
        else:
            raise NotPlainError("is damaged, or holds more than dicts, lists, text and numbers")
        if len(stack) > _MAX_PENDING:
            raise NotPlainError(f"has more than the limit of {_MAX_PENDING:,} values nested or in one tuple")


def _set_items(target: dict[Any, Any], items: list[Any]) -> None:
    if len(items) % 2:
        raise NotPlainError("is damaged")
    # Only text is ever looked up. Other keys could be chosen so that their hashes collide.
    target.update(pair for pair in zip(items[::2], items[1::2], strict=True) if type(pair[0]) is str)


def check_depth(value: Any) -> None:
    """Raise NotPlainError if the value is nested too deeply, as one that contains itself is."""
    level = [value]
    visited = 0
    for _ in range(MAX_DEPTH):
        inner = (item for each in level for item in (each.values() if type(each) is dict else each))
        level = list({id(item): item for item in inner if type(item) in (dict, list)}.values())
        if not level:
            return
        visited += sum(map(len, level))
        if visited > MAX_CONTAINERS:
            break
    raise _too_deep()


def _too_deep() -> NotPlainError:
    return NotPlainError(f"has values nested beyond the limit of {MAX_DEPTH:,} levels")
