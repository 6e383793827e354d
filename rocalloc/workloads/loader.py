"""Finds and reads a workload file. Every mistake is reported as `file:line: cause`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from ..errors import InputError
from ..paths import shipped_workloads
from ..sizes import MIB
from . import yaml_tree
from .schema import KeyMistakeError, Workload

MAX_FILE_BYTES = MIB

_CAUSES = {
    "missing": "this key is missing",
    "too_short": "the list is empty",
    "list_type": "expected a list, with '- ' before each item",
    "string_type": "expected a word or a line of text",
    "bool_type": "expected true or false",
    "bool_parsing": "expected true or false",
}


@dataclass(frozen=True)
class Source:
    """The file that a workload came from."""

    path: Path
    tree: yaml_tree.Node

    def error(self, keys: Sequence[int | str], cause: str) -> InputError:
        where = ".".join(key for key in keys if isinstance(key, str) and key != "phases")
        where = where or ("phases" if keys else "workload")
        return InputError(f"{self.path}:{self.tree.line_of(keys)}: {where[:80]}: {cause}")


def find(name: str) -> Path:
    """A file, or else the shipped workload of that name."""
    path = Path(name)
    shipped = shipped_workloads()
    try:
        if name in shipped and not path.is_file():
            return shipped[name]
        path.stat()
    except OSError as error:
        names = ", ".join(shipped)
        raise InputError(f"{name}: {error.strerror}. The shipped workloads are {names}") from None
    return path


def _read(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if len(data) > MAX_FILE_BYTES:
        line = data.count(b"\n", 0, MAX_FILE_BYTES) + 1
        raise yaml_tree.LineError(line, "the file is larger than 1 MiB, the most for a workload")
    return data


def _explain(source: Source, details: ErrorDetails) -> InputError:
    raised = details.get("ctx", {}).get("error")
    if isinstance(raised, KeyMistakeError):
        return source.error((*details["loc"], raised.key), str(raised))
    return source.error(details["loc"], str(raised or _CAUSES.get(details["type"], details["msg"])))


def load(path: Path) -> tuple[Workload, Source]:
    try:
        source = Source(path, yaml_tree.parse(_read(path)))
        if source.tree.value is None:
            raise yaml_tree.LineError(1, "the file is empty: a workload needs threads and phases")
        workload = Workload.model_validate(source.tree.plain())
    except yaml_tree.LineError as error:
        raise InputError(f"{path}:{error.line}: {error}") from None
    except ValidationError as error:
        raise _explain(source, error.errors(include_input=False)[0]) from None
    return workload.model_copy(update={"name": workload.name or path.stem}), source
