"""Working arrays that reuse their memory.

The C allocator hands large blocks back to the system, and faulting their pages in again would
cost as much as the arithmetic done on them.
"""

import math
import threading
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_CACHE_LINE = 64
_LARGEST_KEPT = 2**28  # bytes
_MOST_KEPT = 128  # of each size, so that the search stays short for a caller who holds thousands


class _Block:
    def __init__(self, size: int) -> None:
        raw = np.empty(size + _CACHE_LINE, np.uint8)
        self.memory = raw[-raw.ctypes.data % _CACHE_LINE :].data
        self.lease: Any = lambda: None


class _Pool(threading.local):
    def __init__(self) -> None:
        self.blocks: dict[int, list[_Block]] = {}


_pool = _Pool()


def empty(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Like `np.empty`, starting on a cache line. The memory is reused once no view of it lives."""
    count = math.prod(shape)
    size = 1 << (count * np.dtype(dtype).itemsize).bit_length()
    blocks = _pool.blocks.setdefault(size, []) if size <= _LARGEST_KEPT else []
    for block in blocks:
        if block.lease() is None:
            break
    else:
        block = _Block(size)
        blocks[:] = [*blocks[-_MOST_KEPT:], block]
    array = np.frombuffer(block.memory, dtype, count)  # the base of all views taken from it
    block.lease = weakref.ref(array)
    return array.reshape(shape)


def release() -> None:
    """Give this thread's unused memory back to the system."""
    for blocks in _pool.blocks.values():
        blocks[:] = [block for block in blocks if block.lease() is not None]
