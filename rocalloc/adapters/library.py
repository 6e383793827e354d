"""A shared library built by hipcc or nvcc, such as a compiled PyTorch extension."""

import ctypes
import os

from .. import Error, HostHeap, InputError
from . import _no_override

__all__ = ["bind_override"]


def bind_override(path: str | os.PathLike[str], heap: HostHeap) -> None:
    """Makes plain device malloc and new in the library use `heap`, on the current device."""
    try:
        bind = ctypes.CDLL(os.fspath(path)).rocalloc_bind_override
    except OSError as error:
        raise InputError(str(error)) from error
    except AttributeError as error:
        raise _no_override(os.fspath(path)) from error
    bind.restype = ctypes.c_char_p
    if failure := bind(ctypes.c_void_p(heap.handle)):
        raise Error(f"cannot bind the heap: {failure.decode()}")
