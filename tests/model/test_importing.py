import importlib
import sys

HALF_IMPORTED = """
from pyprof.model.importing import when_imported
seen = []
when_imported(__name__, lambda module: seen.append(module.LAST))
when_imported(__name__, lambda module: seen.append("cancelled"))()
when_imported(__name__, lambda module: seen.append("second"))
LAST = "first"
"""


def test_a_module_that_is_being_imported_is_acted_on_once_it_is_whole(tmp_path, monkeypatch):
    (tmp_path / "half_imported.py").write_text(HALF_IMPORTED)
    monkeypatch.syspath_prepend(tmp_path)
    assert importlib.import_module("half_imported").seen == ["first", "second"]
    del sys.modules["half_imported"]
