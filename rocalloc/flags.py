"""Flags for builds that rocalloc does not run itself."""

from .cache import digest_with_includes
from .paths import include_dir


def compile_options() -> tuple[str, ...]:
    """The options with which NVRTC, hipRTC or CuPy compile a kernel that includes rocalloc.h."""
    root = include_dir()
    # Kernel caches are keyed on the options, and do not look at headers.
    headers = digest_with_includes(sorted(root.glob("*.h")), [root])
    return ("-std=c++17", f"-I{root}", f"-DROCALLOC_HEADERS_HASH=h{headers}")
