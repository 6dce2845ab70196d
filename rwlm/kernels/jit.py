"""The decorators that turn Python functions into cached machine code."""

from collections.abc import Callable
from typing import Any, TypeVar

from numba import njit
from numba.core.types import unliteral

from rwlm.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function, **options: Any) -> Function:
    dispatcher = njit(
        nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False, **options
    )(function)
    dispatcher._cache = KernelCache(function)
    # Numba would compile a callee again for each constant that a caller passes.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: resolve([*map(unliteral, kinds)], named)
    return dispatcher


def kernel(function: Function) -> Function:
    """A function that allocates nothing, and so needs no reference counts shared by threads."""
    return _compiled(function)


def subkernel(function: Function) -> Function:
    """A `kernel` that only other kernels call, which spares compiling its entry from Python."""
    return _compiled(function, no_cpython_wrapper=True)
