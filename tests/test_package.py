"""The package as a whole: its layers, its public names, and that it works once installed."""

import ast
import os
import shutil
import subprocess
import sys
from collections import defaultdict
from graphlib import TopologicalSorter

import pyprof
from tests.conftest import ROOT
from tests.parse.builders import Program, training_step

MAY_IMPORT = {
    "model": set(),
    "launch": {"model"},
    "nvtx": {"model"},
    "parse": {"model"},
    "prof": {"model"},
    "analysis": {"model", "prof"},
    "pretend": {"model", "launch", "nvtx", "prof", "analysis", "fixes"},
    "fixes": {"model", "nvtx", "prof", "analysis"},
    "pipeline": {"model", "launch", "pretend", "parse", "prof", "analysis", "fixes"},
    "report": {"model", "prof", "analysis"},
    "recording": {"model", "launch", "nvtx", "parse"},
    "trials": {"model", "launch", "nvtx", "prof", "analysis", "fixes", "pipeline"},
    "machine": {"model", "launch", "trials", "nvtx", "parse", "prof", "api"},
    "api": {
        "trials",
        "model",
        "launch",
        "recording",
        "pretend",
        "nvtx",
        "parse",
        "prof",
        "analysis",
        "pipeline",
        "report",
    },
    "cli": {
        "trials",
        "model",
        "recording",
        "machine",
        "pretend",
        "launch",
        "nvtx",
        "parse",
        "prof",
        "analysis",
        "pipeline",
        "report",
        "api",
    },
}
PACKAGE = ROOT / "pyprof"


def imports(path):
    """Those inside functions and those for type checkers count too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def import_graph():
    """Each module, as the parts of its name below `pyprof`, with those that it imports."""
    files = [path for path in PACKAGE.glob("*/**/*.py") if path.name != "__main__.py"]
    paths = {
        tuple(part for part in path.relative_to(PACKAGE).with_suffix("").parts if part != "__init__"): path
        for path in files
    }

    def module(name):
        parts = tuple(name.split(".")[1:])
        return parts if parts in paths else parts[:-1]

    return {
        parts: {module(name) for name in imports(path) if name.startswith("pyprof.")} - {()}
        for parts, path in paths.items()
    }


def test_imports_point_left():
    graph = import_graph()
    assert {module[0] for module in graph} == MAY_IMPORT.keys()
    wrong = [
        (module, used)
        for module, imported in graph.items()
        for used in imported
        if used[0] not in {module[0], *MAY_IMPORT[module[0]]}
    ]
    assert wrong == []


def test_no_modules_import_each_other_in_a_circle():
    assert len(list(TopologicalSorter(import_graph()).static_order())) > 100


def test_no_folders_import_each_other_in_a_circle():
    folders = defaultdict(set)
    for module, imported in import_graph().items():
        for used in imported:
            if min(len(module), len(used)) > 2 and module[:2] != used[:2]:
                folders[module[:2]].add(used[:2])
    assert len(list(TopologicalSorter(folders).static_order())) > 10


def test_the_tests_folders_mirror_the_package():
    folders = {path.parent.relative_to(ROOT / "tests") for path in (ROOT / "tests").rglob("test_*.py")}
    assert [folder for folder in folders if not (PACKAGE / folder / "__init__.py").exists()] == []
    assert {folder.parts[0] for folder in folders if folder.parts} == MAY_IMPORT.keys()


def test_only_capture_imports_torch():
    files = [
        path
        for path in (ROOT / "pyprof").rglob("*.py")
        if not {"nvtx", "gpu", "distributed", "child", "machine"} & set(path.parts)
    ]
    assert [path for path in files if any(name.split(".")[0] == "torch" for name in imports(path))] == []


def test_the_three_stages_run_without_torch(python, tmp_path):
    (tmp_path / "torch.py").write_text("import os; os._exit(99)")
    trace = training_step(Program()).write_nsys(tmp_path / "net.sqlite")
    parsed = python("-m", "pyprof.parse", trace, cwd=tmp_path)
    priced = python("-m", "pyprof.prof", "--csv", "-c", "op,flops", input=parsed.stdout, cwd=tmp_path)
    assert priced.stdout.splitlines()[:2] == ['"Op","FLOPs"', '"mm","1024"']
    assert python("-m", "pyprof", "summary", trace, cwd=tmp_path).returncode == 0


def test_help_loads_no_heavy_library(python):
    loaded = python("-X", "importtime", "-m", "pyprof", "--help").stderr
    assert "argparse" in loaded and not any(name in loaded for name in ("polars", "numpy", "torch"))


def test_the_public_names():
    names = [
        "benchmark",
        "diff",
        "formula",
        "init",
        "layer",
        "load",
        "predict",
        "profile",
        "shutdown",
        "try_fixes",
        "wrap",
    ]
    assert pyprof.__all__ == names
    assert all(callable(getattr(pyprof, name)) for name in names)


def test_a_built_wheel_works_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "pyprof", source / "pyprof", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    install = [
        "install",
        "--quiet",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        site,
        source,
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)

    def files(folder):
        return {path.relative_to(folder) for path in folder.rglob("*.*") if "__pycache__" not in path.parts}

    assert files(site / "pyprof") == files(source / "pyprof")
    (tmp_path / "script.py").write_text(
        "import pyprof, torch; print(pyprof.__file__); torch.ones(4, 4) @ torch.ones(4, 4)"
    )
    options = {
        "cwd": tmp_path,
        "env": {**os.environ, "PYTHONPATH": str(site)},
        "capture_output": True,
        "text": True,
    }
    result = subprocess.run([site / "bin/pyprof", "run", "script.py"], check=True, **options)
    assert str(site) in result.stdout and "mm" in result.stdout
