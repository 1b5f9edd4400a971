"""The half of the self-test that needs no torch: price an archive's traces, and compare with its claims."""

import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import polars as pl

from pyprof.api.loading import load
from pyprof.machine.self_test.claims import FORMAT, INDEX, Claim, Index, Outcome
from pyprof.model.errors import InputError, PyprofError

_MOST_BYTES = 64 << 20  # The limit for one file in the archive. Real ones are a hundred times smaller.
_SUMMED = {"flops": "FLOPs", "bytes": "bytes"}


class _Versioned(msgspec.Struct):
    format: int


def read_index(archive: str) -> Index:
    text = _member(archive, INDEX)
    if text is None:
        raise InputError(archive, f"is not a self-test's archive: it has no {INDEX}")
    try:
        if (version := msgspec.json.decode(text, type=_Versioned).format) > FORMAT:
            raise InputError(archive, f"is in self-test format {version}; a newer pyprof reads it")
        index = msgspec.json.decode(text, type=Index)
    except (msgspec.MsgspecError, UnicodeError) as error:
        raise InputError(archive, f"{INDEX} is damaged: {error}") from error
    return index


def faults_of(archive: str, outcome: Outcome, has_gpu: bool) -> list[str]:
    """Each way in which a recorded program's trace differs from its claims."""
    trace = _member(archive, outcome.trace)
    if trace is None or not outcome.claims:
        return ["it left no trace" if trace is None else "it claims nothing"]
    try:
        with _as_file(trace) as file, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            rows = load(file).rows
    except PyprofError as error:
        return [str(error).replace(str(file), outcome.trace)]
    if has_gpu and "kernel" not in rows["kind"].to_list():
        return ["it has no kernels: CUPTI is missing, in use by another tool, or not permitted"]
    return [fault for claim in outcome.claims if (fault := _fault(rows, claim))]


def _fault(rows: pl.DataFrame, claim: Claim) -> str | None:
    try:
        for column, pattern in claim.where.items():
            rows = rows.filter(pl.col(column).cast(pl.String).str.contains(f"^(?:{pattern})$"))
        values = rows[claim.of].drop_nulls()
    except pl.exceptions.PolarsError as error:
        return f"{claim.what}: cannot be checked: {str(error).partition(chr(10))[0]}"
    found = values.sum() if claim.of in _SUMMED else values.n_unique()
    if found == claim.expected:
        return None
    return (
        f"{claim.what}: expected {claim.expected:,} {_SUMMED.get(claim.of, '')}".rstrip()
        + f", found {found:,}"
    )


def _member(archive: str, name: str) -> bytes | None:
    try:
        with zipfile.ZipFile(archive) as packed:
            if name not in packed.namelist():
                return None
            if packed.getinfo(name).file_size > _MOST_BYTES:
                raise InputError(archive, f"{name} is over the limit of {_MOST_BYTES >> 20} MiB")
            return packed.read(name)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(archive, f"is not a whole zip archive: {error}") from error


@contextmanager
def _as_file(content: bytes) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="pyprof-") as folder:
        file = Path(folder, "trace")
        file.write_bytes(content)
        yield file
