"""Element types: their sizes, their short names, and how torch promotes them."""

from collections.abc import Iterable

from pyprof.model.signature import Tensor, Value
from pyprof.prof.cost import Unpriceable

# In the order of torch's ScalarType numbers, which is how torch.profiler records a dtype argument.
_SIZES = {
    "uint8": 1,
    "int8": 1,
    "int16": 2,
    "int32": 4,
    "int64": 8,
    "float16": 2,
    "float32": 4,
    "float64": 8,
    "complex32": 4,
    "complex64": 8,
    "complex128": 16,
    "bool": 1,
    "qint8": 1,
    "quint8": 1,
    "qint32": 4,
    "bfloat16": 2,
    "quint4x2": 1,
    "quint2x4": 1,
    "bits1x8": 1,
    "bits2x4": 1,
    "bits4x2": 1,
    "bits8": 1,
    "bits16": 2,
    "float8_e5m2": 1,
    "float8_e4m3fn": 1,
    "float8_e5m2fnuz": 1,
    "float8_e4m3fnuz": 1,
    "uint16": 2,
    "uint32": 4,
    "uint64": 8,
    **{f"{sign}int{bits}": 1 for sign in ("u", "") for bits in range(1, 8)},
    "float8_e8m0fnu": 1,
    "float4_e2m1fn_x2": 1,
}
_BY_NUMBER = tuple(_SIZES)
_COMPLEX = {"float16": "complex32", "float32": "complex64", "float64": "complex128"}
_REAL = {pair: part for part, pair in _COMPLEX.items()}
HALVES = ("float16", "bfloat16")


def element_size(dtype: str | None) -> int:
    if dtype not in _SIZES:
        raise Unpriceable(f"the size of dtype {dtype} is not known")
    return _SIZES[dtype]


def dtype_named(value: Value) -> str | None:
    """The dtype that a ScalarType argument names, if it names one."""
    if type(value) is int and 0 <= value < len(_BY_NUMBER):
        return _BY_NUMBER[value]
    return value if isinstance(value, str) and value in _SIZES else None


def short_name(dtype: str | None) -> str:
    """PyProf's spelling: `fp32`, `int64`, and likewise `bf16` and `fp8_e4m3fn`."""
    return (dtype or "?").replace("bfloat", "bf").replace("float", "fp").replace(" ", "_")


def _kind(dtype: str | None) -> int:
    """0 for bool, 1 for integers, 2 for floats and 3 for complex numbers."""
    if dtype is None or "float" in dtype:
        return 2
    if dtype == "bool":
        return 0
    return 3 if is_complex(dtype) else 1


def is_float(dtype: str | None) -> bool:
    return dtype is not None and _kind(dtype) >= 2


def is_complex(dtype: str | None) -> bool:
    return dtype in _REAL


def real_of(dtype: str | None) -> str | None:
    return _REAL.get(dtype or "", dtype)


def complex_of(dtype: str | None) -> str | None:
    return _COMPLEX.get(dtype or "", dtype)


def accumulator(dtype: str | None) -> str:
    """The type in which statistics of such values are kept."""
    return "float64" if dtype == "float64" else "float32"


def _wider(first: str | None, second: str | None) -> str | None:
    if first == second or first is None or second is None:
        return first or second
    if {first, second} == set(HALVES):
        return "float32"
    if {first, second} == {"uint8", "int8"}:
        return "int16"
    return max(first, second, key=lambda dtype: (_kind(dtype), _SIZES.get(dtype, 0)))


def promote(operands: Iterable[Value]) -> str | None:
    """The result's dtype. Numbers and tensors without dimensions count only if of a higher kind."""
    shaped = shapeless = number = None
    for operand in operands:
        if isinstance(operand, Tensor) and operand.shape:
            shaped = _wider(shaped, operand.dtype)
        elif isinstance(operand, Tensor):
            shapeless = _wider(shapeless, operand.dtype)
        elif isinstance(operand, bool | int | float):
            number = _wider(number, {bool: "bool", int: "int64", float: "float32"}[type(operand)])
    result = None
    for dtype in (shaped, shapeless, number):
        if dtype and (result is None or _kind(dtype) > _kind(result)):
            result = dtype
    return result
