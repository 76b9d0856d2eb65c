"""Decorators for compiled code. Importing this module imports numba, so do it on first use."""

import inspect
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache

Function = TypeVar("Function", bound=Callable[..., Any])

# With numpy's error model a division has no zero check, which would stop loops from vectorising.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "fastmath": False}


class _Cache(FunctionCache):
    """A damaged file or a full disk costs a compilation, and not the query."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(sig, data)


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the machine code on disk."""
    return _kept(function, numba.njit(**_OPTIONS)(function))


def brief_kernel(function: Function) -> Function:
    """A kernel that keeps the GIL, since it ends sooner than another thread would hand that back."""
    return _kept(function, numba.njit(**_OPTIONS | {"nogil": False})(function))


def _kept(function: Function, compiled: Any) -> Function:
    try:
        compiled._cache = _Cache(function)
    except RuntimeError:  # No folder is writable: compile in each process.
        return cast(Function, compiled)
    # numba watches the kernel's own file alone, and would go on running an old helper from another.
    compiled._cache._cache_file._source_stamp = _stamp(function.__module__)
    return cast(Function, compiled)


@cache
def _stamp(module: str) -> frozenset[tuple[str, float, int]]:
    """Tells apart the versions of a module, and of those that it imports compiled code from."""
    names = vars(sys.modules[module])
    status = os.stat(names["__file__"])
    compiled = (getattr(value, "py_func", None) or getattr(value, "_defn", None) for value in names.values())
    others = {function.__module__ for function in compiled if inspect.isfunction(function)} - {module}
    return frozenset({(module, status.st_mtime, status.st_size)}).union(*map(_stamp, others))


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and that makes no arrays. It then counts no references to them."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


def reordering_helper(function: Function) -> Function:
    """A helper whose sums may be regrouped, which lets them vectorise. One machine always groups them alike."""
    options = _OPTIONS | {"fastmath": {"reassoc", "contract"}}
    return cast(Function, numba.njit(no_cpython_wrapper=True, _nrt=False, **options)(function))


def allocating_helper(function: Function) -> Function:
    return cast(Function, numba.njit(no_cpython_wrapper=True, _nrt=True, **_OPTIONS)(function))


class _CompileNotice(event.Listener):
    """Tells a person at a terminal why the first call is slow."""

    said = False

    def on_start(self, started: Any) -> None:
        if self.said or not started.data["dispatcher"].py_func.__module__.startswith("dbmine."):
            return
        self.said = True
        if sys.stderr is not None and sys.stderr.isatty():
            print("dbmine: compiling for this machine; a function's first use takes a few seconds", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
