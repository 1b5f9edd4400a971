"""Compares the name and grid of a captured launch with those of a replayed kernel, which are written differently."""

import re
from functools import lru_cache

# A driver can run a graph's copies and memsets as kernels of its own.
_COPIERS = {
    "memcpy": re.compile(r"__amd_rocclr_copyBuffer\w*|memcpy\d+(_post)?"),
    "memset": re.compile(r"__amd_rocclr_fillBuffer\w*|memset\d+(_post)?"),
}
_DECORATION = re.compile(r"^void |( \[clone)? ?\.kd\]?$|_?(\d+d?e?c?)*0d1d(\d+d?e?c?)*$")
_LAMBDA_NUMBER = re.compile(r"#\d+|\(instance \d+\)|(?<=lambda)\d+")
_WORD = re.compile(r"[A-Za-z_]\w*")
_NUMBER = re.compile(r"\b(?:(\d+)[ul]*|(true)|false)\b")
_LANGUAGE = frozenset(
    [
        "void",
        "bool",
        "char",
        "short",
        "int",
        "long",
        "float",
        "double",
        "signed",
        "unsigned",
        "const",
        "true",
        "false",
        "lambda",
        "operator",
        "anonymous",
        "namespace",
        "unnamed",
        "std",
        "_GLOBAL__N_1",
        "__bf16",
        "_Float16",
        "restrict",
        "__restrict",
    ]
)
_SHORTEST_CUT = 60  # characters; shorter beginnings are shared by many kernels


def node_kind(kind: str, name: str | None) -> str:
    plain = _DECORATION.sub("", name or "") if kind == "kernel" else ""
    return next((copy for copy, pattern in _COPIERS.items() if pattern.fullmatch(plain)), kind)


@lru_cache(maxsize=65536)
def are_spellings(one: str, other: str) -> bool:
    """Whether both name one kernel. Either may be mangled, demangled by another tool, given a suffix or cut short."""
    one, other = sorted((_DECORATION.sub("", name) for name in (one, other)), key=len)
    if one == other or other.startswith(f"{one}("):
        return True
    is_cut = one.endswith("...") or one.count("<") > one.count(">") or one.count("(") > one.count(")")
    if is_cut and len(one) >= _SHORTEST_CUT and other.startswith(one.removesuffix("...")):
        return True
    mangled = [name for name in (one, other) if name.startswith("_Z")]
    if len(mangled) == 1:
        return _mangled_words(mangled[0]) == set(_parts(other if mangled[0] is one else one)[0])
    return not mangled and _parts(one) == _parts(other)


@lru_cache(maxsize=4096)
def _parts(name: str) -> tuple[list[str], list[int]]:
    name = _LAMBDA_NUMBER.sub("", name)
    numbers = [int(digits or bool(true)) for digits, true in _NUMBER.findall(name)]
    return [word for word in _WORD.findall(_NUMBER.sub("", name)) if word not in _LANGUAGE], numbers


def _mangled_words(name: str) -> set[str]:
    """The identifiers in a mangled name. Each follows its length, but literals and substitutions have digits too."""
    words, place = set(), 0
    token = re.compile(r"L[a-z]n?\d+E|[ST]\d*[A-Z]?_|DF\d+[b_]|(\d{1,4})(?=[A-Za-z_])")
    while found := token.search(name, place):
        place = found.end() + int(found[1] or 0)
        words.add(name[found.end() : place])
    return words - _LANGUAGE - {""}


def are_same_grid(launched: str, block: str | None, ran: str) -> bool:
    """Whether the grids are equal, given that one of HIP's launch calls counts its grid in threads."""
    if launched == ran or block is None:
        return launched == ran
    sizes = [[int(size) for size in text.split(",")] for text in (launched, block, ran)]
    return all(-(-threads // max(each, 1)) == blocks for threads, each, blocks in zip(*sizes, strict=True))
