"""Loads the native library and calls its C ABI (hip/bindings)."""

import ctypes
import functools
from dataclasses import dataclass
from pathlib import Path

from .build import Builder
from .errors import Error, InputError, UnavailableError


class _DeviceInfo(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char * 256),
        ("arch", ctypes.c_char * 64),
        ("wave_size", ctypes.c_uint64),
        ("resident_waves", ctypes.c_uint64),
        ("total_bytes", ctypes.c_uint64),
        ("free_bytes", ctypes.c_uint64),
    )


@dataclass(frozen=True)
class DeviceInfo:
    name: str
    arch: str
    wave_size: int
    resident_waves: int
    total_bytes: int
    free_bytes: int


class Module:
    """A shared library whose functions return null, or the text of an error."""

    def __init__(self, path: Path) -> None:
        try:
            self.cdll = ctypes.CDLL(str(path))
        except OSError as error:
            raise UnavailableError(f"cannot load the native library: {error}") from error

    def call(self, name: str, *arguments: object) -> None:
        """Releases Python's lock meanwhile. A bare Python int is passed as a C int."""
        function = getattr(self.cdll, name)
        function.restype = ctypes.c_char_p
        if (message := function(*arguments)) is not None:
            raise Error(message.decode(errors="replace"))


class Library(Module):
    def choose_device(self, device: int | None) -> int:
        """The device named, or the calling thread's current one."""
        answer = ctypes.c_int()
        if device is None:
            self.call("rocalloc_current_device", ctypes.byref(answer))
            return answer.value
        self.call("rocalloc_device_count", ctypes.byref(answer))
        if isinstance(device, bool) or device not in range(answer.value):
            raise InputError(f"there is no device {device!r}: the last is {answer.value - 1}")
        return int(device)

    def device_info(self, device: int) -> DeviceInfo:
        info = _DeviceInfo()
        self.call("rocalloc_device_info", device, ctypes.byref(info))
        sizes = (info.wave_size, info.resident_waves, info.total_bytes, info.free_bytes)
        return DeviceInfo(info.name.decode(), info.arch.decode(), *sizes)

    def allocate(self, device: int, size: int) -> int:
        """Zeroed device memory, outside any heap."""
        address = ctypes.c_size_t()
        self.call("rocalloc_device_allocate", device, ctypes.c_size_t(size), ctypes.byref(address))
        return address.value

    def release(self, device: int, address: int) -> None:
        self.call("rocalloc_device_release", device, ctypes.c_void_p(address))

    def copy(self, device: int, target: int, source: int, size: int) -> None:
        addresses = ctypes.c_void_p(target), ctypes.c_void_p(source)
        self.call("rocalloc_device_copy", device, *addresses, ctypes.c_size_t(size))


@functools.cache
def library(backend: str) -> Library:
    """Builds it on first use."""
    return Library(Builder(backend).library())
