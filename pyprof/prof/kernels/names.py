"""What a kernel's name says about it. The libraries' naming is data, in `names.yaml`."""

import re
from dataclasses import dataclass
from functools import cache, lru_cache

from msgspec import Struct

from pyprof.prof.datafiles import load_data

MATRIX_CATEGORIES = ("gemm", "conv", "attention", "rnn", "linalg", "triton_template")

# Only this many characters of a name are searched. The rest of a longer one is iterator types.
_TELLING_LENGTH = 1500


@dataclass(frozen=True, slots=True)
class KernelInfo:
    """`tensor_cores` and `vector_units` are both false where the name doesn't say which does the products.

    `role` is a convolution's `fprop`, `dgrad` or `wgrad`, or `bias_grad`, `layout` or `fill`. Libraries
    also compute data gradients with `fprop` kernels.
    """

    category: str = "other"
    tensor_cores: bool = False
    dtype: str | None = None  # the operands' type, or `tf32`
    role: str | None = None
    helper: bool = False  # beside another kernel of the same call, it is not the one that does the work
    vector_units: bool = False
    element_bytes: int | None = None  # for kernels that move elements by size, whatever their type


class Rule(Struct, forbid_unknown_fields=True):
    """Patterns for the function's name and for the whole name, and what a match shows."""

    function: tuple[str, ...] = ()
    name: tuple[str, ...] = ()
    category: str = "other"
    helper: bool = False
    role: str | None = None
    unit: str | None = None
    dtype: str | None = ""  # None where the name misleads
    op: str | None = None


def searched_text(name: str) -> str:
    return name[:_TELLING_LENGTH].lower()


@lru_cache(maxsize=65536)
def describe(name: str) -> KernelInfo:
    """Classify a kernel. The name may be mangled, demangled by any tool, or cut short."""
    text = searched_text(name)
    function = function_name(text)
    kind = first_match("categories", function, text)
    category, helper, role = kind.category, kind.helper, kind.role
    if category == "conv":
        role = first_match("roles", function, text).role
    multiplies = category in MATRIX_CATEGORIES and not helper
    unit = first_match("units", function, text).unit if multiplies else None
    is_generated = category.startswith("triton")  # its name lists ops, such as `convert_element_type`
    dtype = None if is_generated else first_match("dtypes", function, text).dtype
    if dtype == "":
        dtype = _cpp_dtype(text)
    opaque = _OPAQUE.search(text)
    return KernelInfo(
        category=category,
        tensor_cores=unit == "matrix",
        dtype="float32" if dtype == "tf32" and not multiplies else dtype,
        role=role,
        helper=helper,
        vector_units=unit == "vector",
        element_bytes=int(opaque[1]) if opaque else None,
    )


_INNER_GROUP = re.compile(r"\([^()]*\)")
_NOT_LITERAL = re.compile(r"(?:\[[^]]*\]|\\.|[.^$])(?:[*+?]|\{[^}]*\})*|.(?:[*?]|\{[^}]*\})|\+")


@cache
def required_text(pattern: str) -> str:
    """Plain text that every match contains. Testing for it first spares compiling most patterns."""
    while "(" in pattern:
        pattern = _INNER_GROUP.sub(".", pattern)
    return max(_NOT_LITERAL.split(pattern), key=len)


@cache
def rules() -> dict[str, list[Rule]]:
    return load_data("kernels/names.yaml", dict[str, list[Rule]])


def _matches(patterns: tuple[str, ...], text: str) -> bool:
    for pattern in patterns:
        if required_text(pattern) in text and re.search(pattern, text):
            return True
    return not patterns


@lru_cache(maxsize=4096)
def _rules_for(section: str, function: str) -> list[Rule]:
    return [rule for rule in rules()[section] if _matches(rule.function, function)]


def first_match(section: str, function: str, text: str) -> Rule:
    return next((rule for rule in _rules_for(section, function) if _matches(rule.name, text)), Rule())


_ANONYMOUS = re.compile(r"\(anonymous namespace\)::|<unnamed>::|^void ")
_RETURN_TYPE = re.compile(r"^std::enable_if.*?>::type ")
_MANGLED_START = re.compile(r"_zn?l?")
_MANGLED_PART = re.compile(r"l?(\d{1,3})")


def function_name(text: str) -> str:
    """`void a::b<c>(d)` and `_ZN1a1bI1cEEv1d` both give `a::b`."""
    if start := _MANGLED_START.match(text):
        parts, position = [], start.end()
        while length := _MANGLED_PART.match(text, position):
            position = length.end() + int(length[1])
            parts.append(text[length.end() : position])
        if parts:
            return "::".join(part for part in parts if not part.startswith("_global__n"))
    return re.split("[<(]", _RETURN_TYPE.sub("", _ANONYMOUS.sub("", text)), maxsplit=1)[0].strip()


_OPAQUE = re.compile(r"opaquetype(?:<(?:\([a-z ]+\))?|il[ij])(\d{1,2})")
_LITERAL_CAST = re.compile(r"\([a-z ]+\)(?=-?\d)")
_NARROW_FLOATS = re.compile(
    r"(?P<bfloat16>bfloat16(?!tofloat|_copy)|df16b|ck::bhalf_t)"
    r"|(?P<float16>c10::half|c104half|__half|half_t|_float16|df16_)"
    r"|(?P<float8_e5m2>float8_e5m2|float_e5m2|fp8_e5m2)|(?P<float8_e4m3fn>float8_e4m3|float_e4m3|fp8_e4m3)"
)
_WIDE_FLOATS = re.compile(
    r"(?P<complex64>complex<float>)|(?P<complex128>complex<double>)"
    r"|(?P<float32>\bfloat\b)|(?P<float64>\bdouble\b)"
)
_LAMBDA_ARGUMENTS = re.compile(r"lambda\(([^)]+)\)")
# Other integers in a name are indices and sizes.
_INTEGER_OPERANDS = re.compile(
    r"(?:functor\w*<|reduceop<|catarraybatchedcopy\w*<|lambda\((?!int\)|int, bool\)))"
    r"(?:(?P<int64>long)|(?P<int32>int)|(?P<int16>short)"
    r"|(?P<uint8>unsigned char)|(?P<int8>signed char)|(?P<bool>bool))\b"
)


def _cpp_dtype(text: str) -> str | None:
    """Beside a narrow float, `float` is only the accumulator; a lambda's arguments are the elements."""
    text = _LITERAL_CAST.sub("", text)
    match = (
        _NARROW_FLOATS.search(text)
        or _WIDE_FLOATS.search(" ".join(_LAMBDA_ARGUMENTS.findall(text)))
        or _WIDE_FLOATS.search(text)
        or _INTEGER_OPERANDS.search(text)
    )
    return match.lastgroup if match else None
