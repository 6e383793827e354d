"""One module for each framework. Importing a module imports its framework, and no other."""

from ..errors import InputError

_BOUND_HEAP = "rocalloc_bound_heap"  # the variable in override/bound_heap.h


def _no_override(what: str) -> InputError:
    return InputError(f"{what} was not built with <rocalloc_override.h>")
