"""PyTorch, through its run-time compiler."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import torch

from .. import InputError, compile_options

__all__ = ["argument", "compile_kernel"]


def compile_kernel(code: str, name: str, options: Sequence[str] = ()) -> Any:
    """A kernel whose code can include rocalloc's headers: `kernel(grid, block, arguments)`."""
    return torch.cuda._compile_kernel(code, name, nvcc_options=[*compile_options(), *options])


def argument(pointer: int) -> Any:
    """`heap.handle` or `server.client` as a kernel's argument, on the current device.

    PyTorch would cut an int to 32 bits, but passes a tensor as its whole address.
    """
    interface = {"version": 2, "data": (pointer, False), "shape": (1,), "typestr": "|u1"}
    tensor = torch.as_tensor(SimpleNamespace(__cuda_array_interface__=interface), device="cuda")
    if tensor.data_ptr() != pointer:
        raise InputError(f"{pointer:#x} is not on the current device, {tensor.device}")
    return tensor
