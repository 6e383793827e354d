"""The build cache: files named by a hash of all that went into them.

An entry appears by one atomic rename and never changes, so readers take no lock and write nothing.
Builders lock an entry only to spare each other the work.
"""

import hashlib
import json
import os
import re
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from .errors import UnavailableError

_REMEDY = "Set ROCALLOC_CACHE_DIR to a folder that can be written"
_INCLUDE = re.compile(rb'^[ \t]*#[ \t]*include[ \t]*["<]([^">\n]+)[">]', re.MULTILINE)


def cache_dir() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "rocalloc")
    folder = Path(os.environ.get("ROCALLOC_CACHE_DIR") or default)
    try:
        return folder.expanduser().resolve()
    except RuntimeError as error:  # a container's user may have no home
        raise UnavailableError(f"cannot find the build cache {folder}. {_REMEDY}") from error


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:20]


def digest_with_includes(files: Iterable[Path], include_dirs: Sequence[Path]) -> str:
    """Hashes the files and all that they include, on either side of any #if, wherever they lie."""
    hasher = hashlib.sha256()
    pending = [file.resolve() for file in files]
    seen = set(pending)
    while pending:
        file = pending.pop()
        text = file.read_bytes()
        hasher.update(hashlib.sha256(text).digest())
        for name in _INCLUDE.findall(text):
            for folder in (file.parent, *include_dirs):
                header = folder / os.fsdecode(name)
                if header.is_file() and (header := header.resolve()) not in seen:
                    seen.add(header)
                    pending.append(header)
    return hasher.hexdigest()[:20]


def entry(name: str, make: Callable[[Path], object]) -> Path:
    """The cached file `name`. If it is missing, `make` writes it to the path that it is given."""
    path = cache_dir() / name
    try:
        if not path.exists():
            _fill(path, make)
    except OSError as error:
        raise UnavailableError(
            f"cannot add {path.name} to the build cache {cache_dir()}: {error.strerror or error}. "
            + _REMEDY
        ) from error
    return path


def _fill(path: Path, make: Callable[[Path], object]) -> None:
    from filelock import FileLock

    locks = cache_dir() / "locks"
    for folder in (locks, path.parent):
        folder.mkdir(parents=True, exist_ok=True)
    with FileLock(locks / path.name, mode=0o666):
        if not path.exists():
            with tempfile.TemporaryDirectory(prefix=".building-", dir=path.parent) as scratch:
                draft = Path(scratch, path.name)
                make(draft)
                draft.replace(path)
