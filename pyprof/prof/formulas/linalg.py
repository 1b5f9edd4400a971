"""Fourier transforms, factorisations and solvers, by the leading terms of their textbook counts."""

import math
from collections.abc import Callable, Sequence

from pyprof.model.signature import Tensor
from pyprof.prof.cost import Cost
from pyprof.prof.formulas.matrix import multiply_add
from pyprof.prof.formulas.registry import each, prices
from pyprof.prof.ops.call import Call
from pyprof.prof.ops.dtypes import complex_of, is_complex, real_of
from pyprof.prof.ops.tensors import broadcast, like, one_pass, resized, size_of


def _transform(call: Call, signal: Tensor, dims: Sequence[int], output: Tensor) -> Cost:
    """`signal` is the side that has the transform's full length."""
    points = math.prod(signal.shape[dim] for dim in dims)
    steps = 5 if is_complex(signal.dtype) else 2.5
    return one_pass(call, round(steps * signal.numel * math.log2(max(1, points))), output)


def _spectrum_of(signal: Tensor, dim: int, halved: bool) -> Tensor:
    shape = resized(signal.shape, dim, signal.shape[dim] // 2 + 1) if halved else signal.shape
    return like(signal, shape, complex_of(signal.dtype))


@prices("fft", "_fft_c2c _fft_r2c _fft_c2r")
def fourier(call: Call) -> Cost:
    """5·N·log2(N) for each complex transform of N points, and half that for a real one."""
    source, dims = call.tensor("self"), call.integers("dim")
    if call.name == "_fft_c2r":
        shape = resized(source.shape, dims[-1], call.integer("last_dim_size"))
        signal = like(source, shape, real_of(source.dtype))
        return _transform(call, signal, dims, signal)
    halved = call.name == "_fft_r2c" and bool(call.setting("onesided", True))
    return _transform(call, source, dims, _spectrum_of(source, dims[-1] if halved else 0, halved))


@prices("fft", each("fft_{}fft fft_{}fft2 fft_{}fftn", "", "i", "r", "ir", "h", "ih"))
def fourier_function(call: Call) -> Cost:
    """5·N·log2(N) for each complex transform of N points, and half that for a real one."""
    source, kind = call.tensor("self"), call.name.removeprefix("fft_").partition("fft")[0]
    lengths = call.integers("n" if "n" in call.arguments else "s")
    dims = call.integers("dim") or range(-len(lengths or source.shape), 0)
    to_real, shape = kind in ("ir", "h"), source.shape
    if to_real:
        shape = resized(shape, dims[-1], 2 * (shape[dims[-1]] - 1))
    for dim, length in zip(dims, lengths, strict=False):
        shape = shape if length == -1 else resized(shape, dim, length)
    signal = like(source, shape, real_of(source.dtype) if to_real else None)
    return _transform(
        call, signal, dims, signal if to_real else _spectrum_of(signal, dims[-1], kind in ("r", "ih"))
    )


def _lu(long: int, short: int) -> float:
    return long * short**2 - short**3 / 3


# FLOPs for one real matrix, given its longer and its shorter side, and how many such matrices are written.
_FACTORISATIONS: dict[str, tuple[Callable[[int, int], float], int]] = {
    "cholesky linalg_cholesky linalg_cholesky_ex linalg_ldl_factor linalg_ldl_factor_ex": (
        lambda _, n: n**3 / 3,
        1,
    ),
    "linalg_lu linalg_lu_factor linalg_lu_factor_ex _lu_with_info": (_lu, 1),
    "det logdet slogdet linalg_det linalg_slogdet _linalg_det _linalg_slogdet": (_lu, 1),
    "inverse linalg_inv linalg_inv_ex": (lambda _, n: 2 * n**3, 1),
    "cholesky_inverse": (lambda _, n: 2 * n**3 / 3, 1),
    "geqrf orgqr linalg_householder_product": (lambda m, n: 2 * _lu(m, n), 1),
    "qr linalg_qr": (lambda m, n: 4 * _lu(m, n), 2),
    "lu_unpack": (lambda m, n: 0, 2),
}
# The same for iterative methods: with vectors, and for the values alone.
_SPECTRA: dict[str, tuple[Callable[[int, int], float], Callable[[int, int], float]]] = {
    "svd linalg_svd _linalg_svd linalg_svdvals linalg_pinv pinverse": (
        lambda m, n: 14 * m * n**2 + 8 * n**3,
        lambda m, n: 4 * _lu(m, n),
    ),
    "linalg_eigh _linalg_eigh linalg_eigvalsh": (lambda _, n: 9 * n**3, lambda _, n: 4 * n**3 / 3),
    "linalg_eig linalg_eigvals _linalg_eigvals": (lambda _, n: 25 * n**3, lambda _, n: 10 * n**3),
    "matrix_exp linalg_matrix_exp": (lambda _, n: 10 * n**3, lambda _, n: 10 * n**3),
}


def _batched(matrix: Tensor, count: Callable[[int, int], float]) -> int:
    short, long = sorted(matrix.shape[-2:])
    return round(math.prod(matrix.shape[:-2]) * count(long, short) * multiply_add(matrix.dtype) / 2)


@prices("linalg", " ".join(_FACTORISATIONS))
def factorise(call: Call) -> Cost:
    """For each m×n matrix: Cholesky n³/3, LU m·n² − n³/3, QR twice LU and as much again for Q, and an
    inverse 2·n³."""
    count, results = next(entry for names, entry in _FACTORISATIONS.items() if call.name in names.split())
    matrix = call.tensor("self", "A", "LU_data")
    return Cost(_batched(matrix, count), size_of(*call.inputs, *[like(matrix)] * results))


@prices("linalg", " ".join(_SPECTRA))
def spectrum(call: Call) -> Cost:
    """Typical counts for each m×n matrix: SVD 14·m·n² + 8·n³, symmetric eigenvectors 9·n³, general ones
    25·n³; less for the values alone."""
    whole, values_only = next(entry for names, entry in _SPECTRA.items() if call.name in names.split())
    matrix = call.tensor("self", "A")
    vectors = "vals" not in call.name and call.setting("compute_uv", True) and call.setting("compute_v", True)
    call.note("the method iterates until it converges; a typical count is used")
    values = like(matrix, (*matrix.shape[:-2], min(matrix.shape[-2:])))
    moved = size_of(matrix, values, like(matrix) if vectors else None)
    return Cost(_batched(matrix, whole if vectors else values_only), moved)


@prices(
    "linalg",
    "triangular_solve linalg_solve_triangular cholesky_solve _cholesky_solve_helper lu_solve ormqr "
    "_linalg_solve_ex linalg_lstsq" + each("linalg_{}", "solve", "solve_ex", "lu_solve", "ldl_solve"),
)
def solve(call: Call) -> Cost:
    """n² for each right-hand side and each triangular factor, plus the factorisation if it is made here."""
    matrix, sides = call.inputs[0], call.tensor("B", "b", "input3", "self")
    if sides is matrix:  # the older functions take the right-hand sides first
        matrix = call.inputs[1]
    vectors = (sides.shape == matrix.shape[:-1] and "solve" in call.name) or len(sides.shape) == 1
    batch = broadcast(matrix.shape[:-2], sides.shape[: -1 if vectors else -2])
    solution = like(sides, (*batch, *sides.shape[-1 if vectors else -2 :]))
    factors = {"ormqr": 2, "linalg_lstsq": 3}.get(call.name, 1 if "triangular" in call.name else 2)
    flops = factors * solution.numel * matrix.shape[-1] * multiply_add(matrix.dtype) // 2
    if ("linalg_solve" in call.name and "triangular" not in call.name) or call.name == "linalg_lstsq":
        flops += _batched(matrix, _lu) * (2 if call.name == "linalg_lstsq" else 1)
    return Cost(flops, size_of(*call.inputs, solution))
