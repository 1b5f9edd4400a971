"""Which files a command line means."""

import glob
import os
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from pyprof.analysis.units import counted
from pyprof.model.errors import InputError, UsageError
from pyprof.parse.collection import Collection, Input, natural
from pyprof.parse.formats import RECORDS


class Inputs:
    """The files, each once, with folders and archives expanded. Keep this for as long as they are read."""

    def __init__(self, paths: Sequence[str | Path]) -> None:
        self.notes: list[str] = []
        # What reading the files has shown:
        self.capture_files: list[Input] = []  # they hold the capture of the others' graphs
        self.captures: list[str] = []  # where their readers find those
        self.repeats: dict[Input, Input] = {}  # files whose work is in another, with that one
        self.windows: list[list[Input]] = []  # the recordings of one process, in order
        self._collections: list[Collection] = []
        for path in map(str, paths):
            self._add(path)
        files: dict[str, Input] = {}
        for found in self._collections:
            for file in found.traces:
                files.setdefault(os.path.abspath(file.name), file)
        if not files:
            raise UsageError("no files were given")
        self.files = list(files.values())

    def to_read(self, join_windows: bool) -> list[list[Input]]:
        """The files that may be ranks, each alone or with its later windows.

        Records come after the traces that they may repeat, and Parquet first, as it has the copies.
        """
        following = {first: later for first, *later in self.windows if join_windows}
        left_out = {*self.capture_files, *self.repeats, *chain.from_iterable(following.values())}
        files = [file for file in self.files if file not in left_out]
        files.sort(key=lambda file: (file.format in RECORDS) + (file.format in RECORDS[1:]))
        return [[file, *following.get(file, ())] for file in files]

    def _add(self, path: str) -> None:
        found = Collection()
        self._collections.append(found)
        if path == "-":
            found.add_stdin()
        elif is_stream(path):
            found.traces.append(Input(path, path))
        elif os.path.isdir(path):
            found.add_folder(path)
        elif not os.path.exists(path) and (matches := sorted(glob.glob(path), key=natural)):
            # A pattern that no shell expanded.
            found.add_files([match for match in matches if not os.path.isdir(match)])
            for folder in () if found.traces else filter(os.path.isdir, matches):
                found.add_folder(folder)
        else:
            found.add_file(path)
        passed_over = _described(found)
        if not found.traces:
            raise InputError(path, f"holds no trace{passed_over and f'; passed over {passed_over}'}")
        if passed_over:
            self.notes.append(f"{path}: passed over {passed_over}")


def is_stream(file: str) -> bool:
    return file == "-" or (os.path.exists(file) and not os.path.isfile(file) and not os.path.isdir(file))


def _described(found: Collection) -> str:
    groups = {"file": found.passed_over, "subfolder": found.unsearched}
    return " and ".join(
        f"{counted(len(names), what)}, such as {os.path.basename(names[0])}"
        for what, names in groups.items()
        if names
    )
