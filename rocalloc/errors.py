"""What rocalloc raises. Each class carries the command line's exit status for it."""


class Error(Exception):
    """A fault found in a heap, a kernel or the driver, and the base of every other error."""

    exit_status = 1


class InputError(Error, ValueError):
    """A bad argument or file."""

    exit_status = 2


class BuildError(Error):
    """The compiler rejected a source. The message holds its output."""

    exit_status = 2


class UnavailableError(Error):
    """A compiler, a device or a writable cache is missing."""

    exit_status = 3


class OutOfMemoryError(Error):
    """The heap or the device has too little memory."""

    exit_status = 4
