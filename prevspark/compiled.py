"""Numba compilation that works wherever the package is installed."""

import hashlib
from collections.abc import Callable
from functools import cache, partial
from importlib import resources
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, **options: bool) -> Function:
    """Compile on first call, and keep the machine code on disk where that is possible."""
    jit = partial(numba.njit, nogil=True, error_model="numpy", **options)
    # Numba would keep its cached code when a function that it calls in another file has changed.
    function.__qualname__ += "_" + _digest_of_sources(function.__module__.rpartition(".")[0])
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


@cache
def _digest_of_sources(package: str) -> str:
    files = sorted(resources.files(package).iterdir(), key=lambda file: file.name)
    sources = b"".join(file.read_bytes() for file in files if file.name.endswith(".py"))
    return hashlib.sha256(sources).hexdigest()[:8]
