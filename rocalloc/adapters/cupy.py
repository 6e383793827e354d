"""CuPy. `heap.handle` and `server.client` are kernel arguments as they are."""

from collections.abc import Sequence
from typing import Any

import cupy

from .. import HostHeap, compile_options
from . import _BOUND_HEAP, _no_override

__all__ = ["bind_override", "raw_kernel", "raw_module"]


def raw_kernel(code: str, name: str, options: Sequence[str] = (), **keywords: Any) -> Any:
    """A cupy.RawKernel whose code can include rocalloc's headers."""
    return cupy.RawKernel(code, name, (*compile_options(), *options), **keywords)


def raw_module(code: str, options: Sequence[str] = (), **keywords: Any) -> Any:
    """A cupy.RawModule whose code can include rocalloc's headers."""
    return cupy.RawModule(code=code, options=(*compile_options(), *options), **keywords)


def bind_override(module: Any, heap: HostHeap) -> None:
    """Makes plain malloc and new in a RawModule use `heap`, after waiting for its device."""
    with cupy.cuda.Device(heap.device) as device:
        module.compile()
        try:
            variable = module.get_global(_BOUND_HEAP)
        except cupy.cuda.driver.CUDADriverError as error:
            raise _no_override("the module") from error
        device.synchronize()
        cupy.ndarray(1, cupy.uint64, variable).fill(heap.handle)
        device.synchronize()
