"""Pickles name `load` and this module, so neither may ever be renamed.

A kernel's holds its text, and no machine code: it compiles again wherever it is opened.
"""

from collections.abc import Callable
from typing import Any

from ._programs import cached_kernel

VERSION = 1


def reduce(kind: str, *fields: object) -> tuple[Callable[..., Any], tuple[object, ...]]:
    return load, (VERSION, kind, *fields)


def load(version: int, *contents: Any) -> Any:
    if version > VERSION:
        raise ValueError(
            f"this pickle has version {version} of Lanewise's format, and this release reads up to "
            f"version {VERSION}; upgrade Lanewise"
        )
    kind, program, mode, device = contents
    if kind == "kernel":
        # Dask unpickles a kernel for every task, which should not generate its code each time.
        return cached_kernel(program, mode, device)
    from ._tracing import fuse  # It pickles through this module.

    return fuse(program, mode=mode, device=device)
