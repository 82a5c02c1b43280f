"""How the kernels are compiled and cached. There is no `fastmath`: rounding decides approval."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.cgutils import true_bit
from numba.extending import lower_builtin, type_callable

from recourse_engine.build import source_digest
from recourse_engine.solve.compiler.pipeline import EntryCompiler, KernelCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they run without reference counts, which would cost more than
# most of them do.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_njit: Any = numba.njit  # its annotations leave out these options

KERNEL_SOURCES = (
    "solve/compiler/*.py",
    "solve/search/**/*.py",
    "solve/enumeration/pruning.py",
    *(
        f"solve/{name}.py"
        for name in ("batch", "landings", "links", "sums", "tables", "trees", "variables")
    ),
    "policy/formulas/program.py",
    *(f"model/{name}.py" for name in ("column", "curve", "decision", "feature", "forest")),
)
"""The kernels and the constants that are compiled into them. Records are part of a signature."""

signed: Any = np.int64
"""To a plain integer. numba would make a float of an unsigned and a signed one, and would compile
a kernel once for each constant that it is called with."""


def lowest_bit(bits: int) -> int:
    """The place of the lowest bit that is set."""
    return top_bit(int(bits) & -int(bits))


def top_bit(bits: int) -> int:
    return int(bits).bit_length() - 1


def bit_count(bits: int) -> int:
    return int(bits).bit_count()


def _as_instruction(function: Callable[[int], int], emit: Callable[[Any, Any], Any]) -> None:
    type_callable(function)(lambda _: lambda bits: numba.int64)

    @lower_builtin(function, numba.types.Integer)
    def lower(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return emit(builder, context.cast(builder, given[0], signature.args[0], numba.int64))


_as_instruction(lowest_bit, lambda builder, bits: builder.cttz(bits, true_bit))
_as_instruction(
    top_bit, lambda builder, bits: builder.xor(builder.ctlz(bits, true_bit), bits.type(63))
)
_as_instruction(bit_count, lambda builder, bits: builder.ctpop(bits))


def kernel(function: Function) -> Function:
    """For a function that only kernels call. No index in it may be negative."""
    return _linked(function, forceinline=False)  # said outright, or it would be the caller's


def inlined(function: Function) -> Function:
    """For one in a hot loop, which LLVM might leave as a call."""
    return _linked(function, forceinline=True)


def _linked(function: Function, forceinline: bool) -> Function:
    options = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": forceinline}
    return _njit(pipeline_class=KernelCompiler, **options)(function)


def entry(function: Function) -> Any:
    """For a kernel that Python calls. It is cached on disk with all that it calls."""
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        return function
    # numba notices edits to this function's file only, so the cache is named after all of them.
    function.__qualname__ += f"_{source_digest(*KERNEL_SOURCES)}"
    compiled = _njit(nogil=True, pipeline_class=EntryCompiler, **_OPTIONS)(function)
    _copy_read_only_cache()
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled.enable_caching()
    return compiled


@cache
def _copy_read_only_cache() -> TemporaryDirectory[str] | None:
    """numba ignores a cache that it can't write to, such as one made while an image was built.

    The result is kept, so the copy lasts as long as the process.
    """
    config: Any = numba.config
    if (
        not config.CACHE_DIR
        or not Path(config.CACHE_DIR).is_dir()
        or os.access(config.CACHE_DIR, os.W_OK)
    ):
        return None
    copy = TemporaryDirectory()
    for file in Path(config.CACHE_DIR).glob("*/*.nb[ic]"):
        target = Path(copy.name, file.parent.name, file.name)
        target.parent.mkdir(exist_ok=True)
        target.write_bytes(file.read_bytes())
    config.CACHE_DIR = copy.name
    return copy
