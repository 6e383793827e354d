"""The native code keeps to its order of layers, and names vendors in few places."""

import re
from fnmatch import fnmatch
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent / "hip"

# A file belongs to the first layer that matches it, and includes from that layer and those above.
LAYERS = [
    ("basics", ["gpu/base.h", "rocalloc_error.h"]),
    ("runtime interface", ["runtime/runtime.h"]),
    ("emulated instructions", ["emulator/device.h", "emulator/builtins.h"]),
    ("waves", ["gpu/*", "gpu_utils.h"]),
    ("rpc", ["rpc/*"]),
    ("heap", ["heap/*"]),
    ("checks", ["checked/*"]),
    ("device interface", ["rocalloc.h", "rocalloc_typed.h"]),
    ("emulator", ["emulator/*", "rocalloc_compat.h"]),
    ("runtimes", ["runtime/*"]),
    ("host interface", ["rocalloc_server.h", "rocalloc_host.h"]),
    ("host", ["host/*", "rpc.hip", "allocator.hip"]),
    ("override", ["override/*", "rocalloc_override.h"]),
    ("bindings", ["bindings/*"]),
    ("programs", ["workloads/*", "stress/*", "bench/*"]),
]
MAY_NAME_VENDORS = [
    *("gpu/*", "gpu_utils.h", "runtime/*", "emulator/*", "rocalloc_compat.h"),
    *("override/*", "rocalloc_override.h"),  # each vendor's malloc is replaced in its own way
    "bench/platform.h",  # and is a baseline
]
VENDOR_TEST = re.compile(
    r"^\s*#\s*(?:el)?if.*(__CUDA|__NVCC|__HIP|__AMD|__gfx|__GFX|ROCALLOC_AMD|ROCALLOC_NVIDIA)", re.M
)
SOURCES = {
    path.relative_to(ROOT).as_posix(): path.read_text()
    for path in sorted(ROOT.rglob("*"))
    if path.suffix in (".h", ".hip", ".cpp")
}


def matches(name, patterns):
    return any(fnmatch(name, pattern) for pattern in patterns)


def layer_of(name):
    for depth, (_, patterns) in enumerate(LAYERS):
        if matches(name, patterns):
            return depth
    pytest.fail(f"{name} is in no layer")


def includes_of(name):
    for header in re.findall(r'^\s*#\s*include "(.*)"', SOURCES[name], re.M):
        yield (ROOT / name).parent.joinpath(header).resolve().relative_to(ROOT).as_posix()


def test_a_file_includes_only_its_own_layer_and_those_above():
    edges = [(name, header) for name in SOURCES for header in includes_of(name)]
    assert ("rocalloc.h", "gpu_utils.h") in edges
    assert [(name, header) for name, header in edges if layer_of(header) > layer_of(name)] == []


def test_only_the_vendor_layers_ask_which_vendor_it_is():
    asking = [name for name, text in SOURCES.items() if VENDOR_TEST.search(text)]
    assert "gpu/base.h" in asking
    assert [name for name in asking if not matches(name, MAY_NAME_VENDORS)] == []


def test_the_heap_and_rpc_know_nothing_of_the_emulator():
    code = [name for name in SOURCES if matches(name, ["heap/*", "rpc*", "host/*", "allocator*"])]
    assert "heap/allocate.h" in code
    knowing = re.compile(r"ROCALLOC_CPU|emulator(::|/)")
    assert [name for name in code if knowing.search(SOURCES[name])] == []
