"""The memory that a process takes on its GPU outside torch's allocator. These are estimates: none was measured."""

from pyprof.pretend.protocol import Card

_MIB = 2**20
# The context holds the libraries' loaded kernels, and a stack for each thread that can be resident on an SM.
_KERNELS_BYTES, _BYTES_PER_SM = 128 * _MIB, 4 * _MIB
# NCCL gives each communicator about 10 MB for each connection of each of its 16 to 32 channels.
_COMMUNICATOR_BYTES = 512 * _MIB


def beside_tensors(card: Card, gpus: int, replicas: int) -> dict[str, int]:
    """Tensor parallelism beside data parallelism needs a communicator for each."""
    communicators = 0 if gpus == 1 else 2 if 1 < replicas < gpus else 1
    return {
        "context": _KERNELS_BYTES + _BYTES_PER_SM * card.sm_count,
        "communication": communicators * _COMMUNICATOR_BYTES,
    }
