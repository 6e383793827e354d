"""Reads YAML into a tree that knows its lines, within bounds of nesting and size.

Scalars stay text. YAML's own guesses are wrong for a workload: 010 is not eight, nor `no` false.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import yaml

MAX_DEPTH = 16
MAX_VALUES = 200_000  # with aliases expanded

_NULLS = ("", "~", "null", "Null", "NULL")
# What a line that the parser rejects may look like, and the plain name of the slip.
_SLIPS = {
    rb" *\t": "this line is indented with a tab: YAML takes only spaces",
    rb"[^#]*\xc2\xa0": "this line holds a no-break space: retype it as a plain one",
    rb"```": "this is a Markdown code fence: remove it, and the one at the end",
    rb"[ -]*\w+:\S| *-[a-z]": "YAML needs a space after a key's ':' and after a list's '-'",
}


class LineError(Exception):
    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@dataclass
class Node:
    line: int
    value: "str | list[Node] | dict[str, Node] | None"

    def plain(self) -> Any:
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        return self.value

    def line_of(self, path: Sequence[int | str]) -> int:
        """The line of the deepest node along `path`."""
        if path and isinstance(self.value, list) and isinstance(path[0], int):
            return self.value[path[0]].line_of(path[1:])
        if path and isinstance(self.value, dict) and path[0] in self.value:
            return self.value[str(path[0])].line_of(path[1:])
        return self.line


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Composer:
    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self._events = events
        self._anchors: dict[str, Node] = {}
        self._values = 0

    def document(self) -> Node:
        nodes = (self._node(next(self._events), 0) for _ in self._document_starts())
        documents = (node for node in nodes if node.value is not None)
        first = next(documents, Node(1, None))
        if second := next(documents, None):
            raise LineError(second.line, "a second document starts here, but a file holds one")
        return first

    def _document_starts(self) -> Iterator[yaml.Event]:
        return (event for event in self._events if isinstance(event, yaml.DocumentStartEvent))

    def _until_end(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _admit(self, line: int, depth: int) -> None:
        self._values += 1
        if depth > MAX_DEPTH:
            raise LineError(line, f"the nesting is deeper than {MAX_DEPTH} levels")
        if self._values > MAX_VALUES:
            raise LineError(line, f"more than {MAX_VALUES:,} values, once aliases are expanded")

    def _admit_again(self, node: Node, line: int, depth: int) -> None:
        children = node.value.values() if isinstance(node.value, dict) else node.value
        if children is not None and not isinstance(children, str):
            for child in children:
                self._admit(line, depth + 1)
                self._admit_again(child, line, depth + 1)

    def _node(self, event: Any, depth: int) -> Node:
        line = _line(event)
        self._admit(line, depth)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise LineError(line, f"the alias *{event.anchor} follows no finished anchor")
            node = self._anchors[event.anchor]
            self._admit_again(node, line, depth)
            return Node(line, node.value)
        if event.tag and not re.fullmatch(r"tag:yaml.org,2002:[a-z]+", event.tag):
            raise LineError(line, f"the tag {event.tag!r} is not supported")
        if isinstance(event, yaml.ScalarEvent):
            node = Node(line, None if not event.style and event.value in _NULLS else event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(line, [self._node(item, depth + 1) for item in self._until_end()])
        else:
            node = Node(line, self._mapping(depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _mapping(self, depth: int) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        for event in self._until_end():
            key = self._node(event, depth)
            if not isinstance(key.value, str):
                raise LineError(key.line, "a key must be a word or a number")
            if first := entries.get(key.value):
                cause = f"the key {key.value!r} is repeated: it is on line {first.line} too"
                raise LineError(key.line, cause)
            entries[key.value] = Node(key.line, self._node(next(self._events), depth).value)
        return _merged(entries.pop("<<")) | entries if "<<" in entries else entries


def _merged(node: Node) -> dict[str, Node]:
    entries: dict[str, Node] = {}
    for source in node.value if isinstance(node.value, list) else [node]:
        if not isinstance(source.value, dict):
            raise LineError(node.line, "<< merges keys, or a list of aliases to keys")
        entries = source.value | entries
    return entries


def _syntax_error(error: yaml.MarkedYAMLError, lines: Sequence[bytes]) -> LineError:
    marks = [mark.line for mark in (error.context_mark, error.problem_mark) if mark]
    cause = f"not valid YAML: {error.problem}"
    if error.context:
        cause += f" {error.context} (from line {marks[0] + 1})"
    # The parser notices a slip at its line, or on the next.
    for index in sorted({*marks, marks[-1] - 1} & set(range(len(lines))), reverse=True):
        for pattern, slip in _SLIPS.items():
            if re.match(pattern, lines[index]):
                return LineError(index + 1, slip)
    return LineError(min(marks[-1] + 1, len(lines)), cause)


def parse(data: bytes) -> Node:
    try:
        return _Composer(yaml.parse(data, yaml.CSafeLoader)).document()
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, data.splitlines()) from None
    except yaml.reader.ReaderError as error:
        line = data.count(b"\n", 0, error.position) + 1
        raise LineError(
            line, f"this is not UTF-8 text ({error.reason}): save it as UTF-8"
        ) from None
