"""The mutants of a source tree: each listed mistake, and each memory order weakened in turn."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import yaml

# The wave primitives define the orders, and the other folders only use the library.
PROTOCOL = ("rocalloc*.h", "*.hip", "heap/*", "host/*", "rpc/*", "checked/*")

ORDERED = re.compile(r"hw::(?P<call>\w+)<(?P<order>acquire|release|acq_rel), (?P<scope>\w+)>")
WEAKER = {"acquire": ["relaxed"], "release": ["relaxed"], "acq_rel": ["acquire", "release"]}
SYNC = re.compile(r"gpu::sync_lanes(?=\()")
FUNCTION = re.compile(r"^ {0,2}(?:[\w:<>*&]+ )+(?:\w+::)?(\w+)\((?:[^;{}]|\{\})*\{", re.MULTILINE)


class StaleMistake(Exception):
    pass


@dataclass(frozen=True)
class Mutant:
    name: str
    file: str
    text: str  # the whole file, changed


def listed_mistakes(root):
    for entry in yaml.safe_load(Path(__file__).with_name("mistakes.yaml").read_text()):
        path = root / entry["file"]
        text = path.read_text() if path.exists() else ""
        # Any white space matches any other, so that a new line break does not matter.
        pattern = r"\s*".join(map(re.escape, entry["replace"].split()))
        changed, count = re.subn(pattern, entry["with"], text)
        if count != 1:
            raise StaleMistake(f"{entry['name']}: {entry['file']} has its text {count} times")
        yield Mutant(entry["name"], entry["file"], changed)


def weakenings(text):
    """Yields the match, a label and what replaces the match."""
    for match in ORDERED.finditer(text):
        call, order, scope = match.groups()
        for weaker in WEAKER[order]:
            removes = call == "fence" and weaker == "relaxed"
            new = "void" if removes else f"hw::{call}<{weaker}, {scope}>"
            yield match, f"{call}-{order}-to-{weaker}", new
        if scope == "system_scope":
            yield match, f"{call}-system-to-device", f"hw::{call}<{order}, device_scope>"
    for match in SYNC.finditer(text):
        yield match, "no-sync", "static_cast<void>"


def weakened_orders(root):
    for path in sorted({path for pattern in PROTOCOL for path in root.glob(pattern)}):
        file = path.relative_to(root).as_posix()
        text = path.read_text()
        functions = [(match.start(), match[1]) for match in FUNCTION.finditer(text)]
        seen = Counter()
        for match, label, new in weakenings(text):
            function = [name for start, name in functions if start < match.start()][-1]
            name = f"{file}:{function}:{label}"
            seen[name] += 1
            name += f"-{seen[name]}" if seen[name] > 1 else ""
            yield Mutant(name, file, text[: match.start()] + new + text[match.end() :])


def find_mutants(root):
    return [*listed_mistakes(root), *weakened_orders(root)]
