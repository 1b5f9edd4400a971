"""The script starts in the surroundings that Python gives it."""

import os
import py_compile
import zipfile

import pytest

SURROUNDINGS = """
import atexit, os, pickle, sys
class Mine: pass
print(sys.argv, sys.orig_argv[-5:], sys.path[:2], sys.flags, sys.warnoptions, sys.stdout.write_through)
print(__name__, __file__, __package__, __cached__, __spec__ and __spec__.name, type(__loader__), __builtins__)
print(sys.stdin.read(), os.read(int(sys.argv[1]), 99))
atexit.register(lambda: print(type(pickle.loads(pickle.dumps(Mine())))))
sys.exit("a message")
"""


@pytest.mark.parametrize("target", ["./app/__main__.py", "app", "-m app", "app.zip", "tool", "tool.pyc"])
def test_each_kind_of_program(python, tmp_path, target):
    (tmp_path / "app").mkdir()
    for name in ("app/__main__.py", "tool"):
        (tmp_path / name).write_text(SURROUNDINGS)
    py_compile.compile(tmp_path / "tool", tmp_path / "tool.pyc")
    with zipfile.ZipFile(tmp_path / "app.zip", "w") as archive:
        archive.writestr("__main__.py", SURROUNDINGS)
    inherited, writer = os.pipe()  # as `<(command)` gives

    def run(*recorder):
        os.write(writer, b"piped")
        command = ["-O", "-Wignore", "-u", *recorder, *target.split(), inherited, "", "é -x"]
        return python(*command, cwd=tmp_path, input="typed", pass_fds=[inherited])

    plain, recorded = run(), run("-m", "pyprof", "run")
    os.close(inherited)
    os.close(writer)
    assert "typed b'piped'\n<class '__main__.Mine'>" in plain.stdout
    assert (recorded.returncode, recorded.stdout) == (1, plain.stdout)
    assert recorded.stderr.startswith("a message\n")
