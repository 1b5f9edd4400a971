"""Libraries that open files from native code. They are handed the path at which the overlay keeps the file.

No such list is complete. A writer that it lacks is stopped by the operating system.
"""

import os
from collections.abc import Callable
from typing import Any

from pyprof.launch.protection.redirection.overlay import Overlay
from pyprof.launch.protection.redirection.wrapping import Detour, divert


def _at(position: int, keyword: str, locate: Callable[[str], str]) -> Detour:
    """A detour that passes one path argument through `locate`. Its `position` counts `self`."""

    def located(value: Any) -> Any:
        if type(value) is list:
            return [located(each) for each in value]
        if not isinstance(value, (str, os.PathLike)) or not (path := os.fsdecode(value)) or "://" in path:
            return value
        return value if (found := locate(path)) == path else found

    def detour(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if kwargs.get("filesystem") is None or "Local" in type(kwargs["filesystem"]).__name__:  # not a bucket
            if len(args) > position:
                args = (*args[:position], located(args[position]), *args[position + 1 :])
            elif keyword in kwargs:
                kwargs[keyword] = located(kwargs[keyword])
        return function(*args, **kwargs)

    return detour


class NativeCalls:
    def __init__(self, overlay: Overlay) -> None:
        self._overlay = overlay

    def _read(self, path: str) -> str:
        place = self._overlay.find(os.path.expanduser(path))
        if self._overlay.is_merged(place):
            return self._overlay.gather(place)
        return place.source if place.is_diverted else path

    def _write(self, path: str, keeps_content: bool = False) -> str:
        place = self._overlay.find(os.path.expanduser(path))
        self._overlay.note_change(path, place)
        return self._overlay.to_write(place, keeps_content)

    def _update(self, path: str) -> str:
        return self._write(path, keeps_content=True)

    def _by_mode(self, position: int, keyword: str) -> Detour:
        """A detour for a function whose `mode`, after the path, says whether it reads or writes."""

        def detour(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            mode = (args[position + 1] if len(args) > position + 1 else kwargs.get("mode")) or "r"
            locate = {"r": self._read, "rb": self._read, "w": self._write, "wb": self._write}.get(
                mode, self._update
            )
            return _at(position, keyword, locate)(function, *args, **kwargs)

        return detour

    def _database(self, address: str) -> str:
        from urllib.parse import quote, unquote, urlsplit

        uri = urlsplit(address) if address.startswith("file:") else None
        path = unquote(uri.path) if uri else address
        if path in ("", ":memory:") or (uri and "mode=memory" in uri.query):
            return address
        # The write-ahead log holds the latest rows, and with one even a reader writes files.
        has_log = os.path.exists(f"{path}-wal")
        if has_log:
            self._update(f"{path}-wal")
        only_reads = uri and not has_log and ("mode=ro" in uri.query or "immutable=1" in uri.query)
        found = self._read(path) if only_reads else self._update(path)
        return f"file:{quote(found)}?{uri.query}" if uri else found

    def _connect(self, connect: Callable[..., Any], /, database: Any, *args: Any, **kwargs: Any) -> Any:
        return connect(self._database(os.fsdecode(database)), *args, **kwargs)

    def _downloaded(self, download: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Give a new download's path in the scratch folder, which native code can open too."""
        path = download(*args, **kwargs)
        if isinstance(path, str) and (place := self._overlay.find(path, follow=False)).source == place.twin:
            return place.twin
        return path

    def detours(self) -> dict[str, dict[str, Detour]]:
        read, write = self._read, self._write
        formats = ("parquet", "csv", "ipc", "ipc_stream", "json", "ndjson", "avro")
        return {
            "sqlite3.dbapi2": {"connect": self._connect},
            "subprocess": {"Popen.__init__": _at(10, "cwd", self._working_folder)},
            "torch.serialization": {"save": _at(1, "f", write), "load": _at(0, "f", read)},
            "torch.jit": {
                **dict.fromkeys(("save", "RecursiveScriptModule.save"), _at(1, "f", write)),
                "load": _at(0, "f", read),
            },
            "safetensors": {
                "serialize_file": _at(1, "filename", write),
                "safe_open": _at(0, "filename", read),
            },
            "tokenizers": {
                "Tokenizer.save": _at(1, "path", write),
                "Tokenizer.from_file": _at(0, "path", read),
                "Tokenizer.train": _at(1, "files", read),
                "models.Model.save": _at(1, "folder", write),
            },
            "sentencepiece": {"SentencePieceProcessor.LoadFromFile": _at(1, "arg", read)},
            "huggingface_hub.file_download": dict.fromkeys(
                ("hf_hub_download", "try_to_load_from_cache"), self._downloaded
            ),
            "h5py": {"File.__init__": self._by_mode(1, "name")},
            "soundfile": {"SoundFile.__init__": self._by_mode(1, "file")},
            "cv2": {"imwrite": _at(0, "filename", write), "imread": _at(0, "filename", read)},
            "polars": {
                **{f"DataFrame.write_{name}": _at(1, "file", write) for name in formats},
                **{f"LazyFrame.sink_{name}": _at(1, "path", write) for name in formats},
                **{f"{verb}_{name}": _at(0, "source", read) for verb in ("read", "scan") for name in formats},
            },
            "pyarrow": {
                **dict.fromkeys(("OSFile", "memory_map"), self._by_mode(0, "path")),
                "input_stream": _at(0, "source", read),
                "output_stream": _at(0, "source", write),
            },
            "pyarrow.ipc": {
                **dict.fromkeys(("new_file", "new_stream"), _at(0, "sink", write)),
                **dict.fromkeys(("open_file", "open_stream"), _at(0, "source", read)),
            },
            "pyarrow.parquet.core": {
                "ParquetWriter.__init__": _at(1, "where", write),
                "ParquetFile.__init__": _at(1, "source", read),
                "ParquetDataset.__init__": _at(1, "path_or_paths", read),
            },
            "pyarrow.dataset": {
                "write_dataset": _at(1, "base_dir", write),
                "dataset": _at(0, "source", read),
            },
            "pyarrow.feather": {"write_feather": _at(1, "dest", write), "read_table": _at(0, "source", read)},
            "pyarrow.csv": {
                "write_csv": _at(1, "output_file", write),
                "read_csv": _at(0, "input_file", read),
            },
        }

    def _working_folder(self, path: str) -> str:
        return self._overlay.find(path).source


def redirect_native_calls(overlay: Overlay) -> None:
    for module, detours in NativeCalls(overlay).detours().items():
        divert(module, detours)
