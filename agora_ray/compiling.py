"""Compiles loops with Numba when they are first called, so that a process which runs none does not load it.

A kernel allocates nothing, which spares it all reference counting. It checks no index: its callers must.
"""

import hashlib
import inspect
import pickle
from collections.abc import Callable, Iterator
from enum import EnumMeta
from functools import cache, wraps
from typing import Any, TypeVar, cast

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_unregistered: list[tuple[Callable[..., Any], bool]] = []


def jitable(function: Function) -> Function:
    """Lets kernels call it. To Python it stays a plain function. It may return arrays only inside a tuple."""
    _unregistered.append((function, False))
    return function


def inlined(function: Function) -> Function:
    """As `jitable`, for a short function whose arguments are too many to pass."""
    _unregistered.append((function, True))
    return function


def _cached_njit(function: Callable[..., Any], signature: str | None = None, **options: Any) -> Any:
    from numba import njit

    options |= {"no_cfunc_wrapper": True}  # Nothing calls through one, and it takes time to compile.
    try:
        return njit(signature, cache=True, **options)(function)
    except RuntimeError:  # Neither the package nor the home folder can be written, as in some containers.
        return njit(signature, **options)(function)


def eager_kernel(arguments: str, **options: Any) -> Callable[[Function], Function]:
    """It is compiled on import, for `arguments` of these types, and runs without Python's lock."""
    return lambda function: _cached_njit(function, f"void({arguments})", nogil=True, **(_OPTIONS | options))


def kernel(function: Function) -> Function:
    @cache
    def compiled() -> Any:
        from numba.extending import register_jitable

        while _unregistered:
            helper, is_inlined = _unregistered.pop()
            register_jitable(forceinline=is_inlined, **_OPTIONS)(helper)
        # Numba names a cached file after the function, and would miss a change to what that uses from other modules.
        function.__qualname__ += "_" + hashlib.sha256(b"".join(_sources(function, set()))).hexdigest()[:12]
        return _cached_njit(function, **_OPTIONS)

    return cast(Function, wraps(function)(lambda *arguments: compiled()(*arguments)))


def _sources(function: Any, seen: set[int]) -> Iterator[bytes]:
    yield inspect.getsource(function).encode()
    for value in map(function.__globals__.get, function.__code__.co_names):
        if inspect.isfunction(value) and id(value) not in seen:
            seen.add(id(value))
            yield from _sources(value, seen)
        elif isinstance(value, EnumMeta):
            yield repr(value.__members__).encode()
        elif isinstance(value, int | float | tuple | np.generic | np.ndarray | np.dtype):
            yield pickle.dumps(value)
