"""Torch's private names stay in one module."""

import ast
import re

import pytest

from tests.conftest import ROOT

# Python's own private names, the NVTX bindings', those of transformers, and ours.
NOT_TORCHS = {
    "_getframe",
    "_current_frames",
    "_bootstrap_inner",
    "_lib",
    "_pyprof_original",
    "_asdict",
    "_replace",
    "_exit",
    "_fields",
    "_make",
    "_remembered",
    "_signal",
    "_thread",
    "_args_from_interpreter_flags",
    "_run_module_as_main",
    "_initializing",
    "_attn_implementation",
    "_supports_sdpa",
    "_check_early_stop_heuristic",
}
PRIVATE = re.compile(r"_[^\W_]\w*")
TORCHS_SYMBOL = re.compile(r"_ZN[A-Z]?(5torch|3c10|2at)")  # a mangled C++ name, as ctypes looks one up
PACKAGE = ROOT / "pyprof"
BY_NAME = {"getattr", "hasattr", "setattr", "delattr", "attrgetter", "methodcaller", "replace", "wrap"}


def private_names(source):
    """Those that a file imports, looks up or patches, and does not define itself."""
    used, own = set(), set(NOT_TORCHS)
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=ast.Name(id="self" | "cls"), attr=name) | ast.FunctionDef(name=name):
                own.add(name)
            case ast.Attribute(attr=name):
                used.add(name)
            case ast.alias(name=path) | ast.ImportFrom(module=str(path)):
                used.update(path.split("."))
            case ast.Constant(value=str(path)) if re.fullmatch(r"torch(\.\w+)+\.?", path):
                used.update(path.split("."))
            case ast.Constant(value=str(symbol)) if TORCHS_SYMBOL.match(symbol):
                used.add(symbol)
            case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called)) if called in BY_NAME:
                used.update(str(arg.value) for arg in node.args if isinstance(arg, ast.Constant))
    return sorted(filter(PRIVATE.fullmatch, used - own))


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("from torch._C import Graph", ["_C"]),
        ("from torch.nn import _reduction", ["_reduction"]),
        ("op._schema.name", ["_schema"]),
        ("patches.replace(Module, '_call_impl', ours)", ["_call_impl"]),
        ("when_imported('torch._dynamo', patch)", ["_dynamo"]),
        ("name.startswith('torch._functorch.')", ["_functorch"]),
        ("library['_ZN5torch8autograd4stopEv']()", ["_ZN5torch8autograd4stopEv"]),
        ("self._ours = other._ours.__name__", []),
    ],
)
def test_the_check_finds_each_way_to_use_a_private_name(source, names):
    assert private_names(source) == names


def test_only_one_module_uses_private_names_of_torch():
    files = list(PACKAGE.rglob("*.py"))
    files.remove(PACKAGE / "nvtx/private.py")
    assert len(files) > 10
    assert {path.name: names for path in files if (names := private_names(path.read_text()))} == {}
