"""The compression formats that inputs may have, and the first bytes that identify them."""

import re
import sys
import zlib
from collections.abc import Callable
from importlib import import_module
from io import BufferedIOBase
from typing import NamedTuple

SUFFIXES = (".gz", ".bz2", ".xz", ".zst", ".zstd")
MAGIC_BYTES = 10


class Packing(NamedTuple):
    name: str
    magic: bytes  # a pattern
    module: str
    error: str  # the module's own exception
    max_ratio: int  # real traces pack 10 to 60 times with gzip, and a few hundred times with the others

    def opener(self) -> Callable[[BufferedIOBase], BufferedIOBase]:
        return import_module(self.module).open

    def faults(self) -> tuple[type[Exception], ...]:
        return zlib.error, getattr(import_module(self.module), self.error, OSError)


_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
_PACKINGS = (
    Packing("gzip", rb"\x1f\x8b", "gzip", "BadGzipFile", 500),
    Packing("bzip2", rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", "bz2", "", 2000),
    Packing("xz", rb"\xfd7zXZ\x00", "lzma", "LZMAError", 2000),
    # pzstd begins with a frame that readers skip.
    Packing("zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", _ZSTD, "ZstdError", 2000),
)
_NOT_READ = {
    b"\x04\x22\x4d\x18": "lz4",
    b"7z\xbc\xaf\x27\x1c": "7-Zip",
    b"Rar!\x1a\x07": "RAR",
    b"\x1f\x9d": "compress",
    b"\x5d\0\0": "lzma",
}


def packing_of(start: bytes) -> Packing | None:
    return next((packing for packing in _PACKINGS if re.match(packing.magic, start)), None)


def other_packer(start: bytes) -> str | None:
    """The name of the program that compressed the file, if it is one whose format we don't read."""
    return next((name for magic, name in _NOT_READ.items() if start.startswith(magic)), None)
