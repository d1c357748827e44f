"""Numba compilation that works wherever the package is installed."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, **options: bool) -> Function:
    """Compile on first call, and keep the machine code on disk where that is possible."""
    jit = partial(numba.njit, nogil=True, error_model="numpy", **options)
    try:
        return cast(Function, jit(cache=True)(function))
    except RuntimeError:
        # Numba found nowhere to write: a read-only disk, or a package inside a zip.
        return cast(Function, jit()(function))


def compiled_in_place(function: Function) -> Function:
    """For a function that makes no array, and so need not count references to those it gets."""
    return compiled(function, _nrt=False)


def inlined(function: Function) -> Function:
    """A small step of a compiled function, pasted into it so that calling costs nothing."""
    return cast(Function, numba.njit(inline="always", error_model="numpy")(function))
