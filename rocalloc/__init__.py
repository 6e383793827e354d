"""A fast malloc for GPU kernels, on a heap that grows while they run."""

from ._version import __version__
from .errors import BuildError, Error, InputError, OutOfMemoryError, UnavailableError
from .paths import include_dir

__all__ = [
    "BuildError",
    "Error",
    "InputError",
    "OutOfMemoryError",
    "UnavailableError",
    "__version__",
    "include_dir",
]
