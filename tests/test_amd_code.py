"""What the AMD assembly must hold. Nothing here runs on a device."""

import re
import shutil

import pytest
from amd_code import (
    ADD,
    CLANG,
    FAST_PATHS,
    HEADERS,
    HIPCC,
    OR,
    WAIT_FOR_LOADS,
    all_code,
    compile_kernels,
    run_clang,
)

from rocalloc import configs

pytestmark = pytest.mark.needs(CLANG)

ARCHS = ["gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"]
# The slower checks take one target of each wave size, unless they are there to try a hipcc.
SOME_ARCHS = ARCHS if HIPCC else ["gfx942", "gfx1100"]
# A lane's stack, for the calls of the rare paths.
MOST_SCRATCH_BYTES = 256
MOST_VECTOR_REGISTERS = 96  # five waves on each SIMD of gfx942

# From the code-sequence tables of LLVM's AMDGPU memory model: for each scope, the cache
# instructions of a release and of an acquire, and the bits on each kind of access. For gfx942 the
# rows of releasing updates give other bits than the rest of their table; clang follows that.
MODEL = {
    "gfx90a": {
        "device": {"acquire": ["buffer_wbinvl1_vol"], "load": "glc"},
        "system": {
            "release": ["buffer_wbl2"],
            "acquire": ["buffer_invl2", "buffer_wbinvl1_vol"],
            "load": "glc",
        },
    },
    "gfx942": {
        "device": {
            "release": ["buffer_wbl2 sc1"],
            "acquire": ["buffer_inv sc1"],
            "load": "sc1",
            "store": "sc1",
        },
        "system": {
            "release": ["buffer_wbl2 sc0 sc1"],
            "acquire": ["buffer_inv sc0 sc1"],
            "load": "sc0 sc1",
            "store": "sc0 sc1",
            "atomic": "sc1",
        },
    },
    "gfx1100": {
        scope: {"acquire": ["buffer_gl1_inv", "buffer_gl0_inv"], "load": "glc"}
        for scope in ("device", "system")
    },
    # From LLVM's SIMemoryLegalizer.cpp: only a release to the system writes a cache back.
    "gfx1201": {
        scope: {
            "release": [f"global_wb {bits}"] * (scope == "system"),
            "acquire": [f"global_inv {bits}"],
            **dict.fromkeys(("load", "store", "atomic"), bits),
        }
        for scope, bits in {"device": "scope:SCOPE_DEV", "system": "scope:SCOPE_SYS"}.items()
    },
}
MODEL["gfx950"] = MODEL["gfx942"]
RETURNS_OLD_VALUE = {
    "gfx90a": "glc",
    "gfx942": "sc0",
    "gfx950": "sc0",
    "gfx1100": "glc",
    "gfx1201": "th:TH_ATOMIC_RETURN",
}


@pytest.mark.parametrize("arch", ARCHS)
def test_malloc_and_free_use_cross_lane_instructions_and_little_scratch(arch):
    kernels = compile_kernels("kernels.hip", arch)
    assert set(kernels) == {"allocate", "release", "churn"}
    for kernel in kernels.values():
        opcodes = {instruction.split()[0] for instruction in kernel.instructions}
        assert {"ds_bpermute_b32", "v_readlane_b32", "v_mbcnt_lo_u32_b32"} <= opcodes
        assert kernel.metadata[".wavefront_size"] == configs.target(arch).wave_size
        assert kernel.metadata[".private_segment_fixed_size"] <= MOST_SCRATCH_BYTES
        assert kernel.metadata[".vgpr_count"] <= MOST_VECTOR_REGISTERS
        assert not kernel.metadata[".uses_dynamic_stack"]
    assert kernels["release"].metadata[".private_segment_fixed_size"] == 0


def test_realloc_uses_little_scratch():
    kernel = compile_kernels("resize.hip", "gfx942")["resize"]
    assert kernel.metadata[".private_segment_fixed_size"] <= MOST_SCRATCH_BYTES


@pytest.mark.parametrize("arch", ARCHS)
def test_fast_paths_need_no_call_no_scratch_and_no_atomic_but_their_own(arch):
    for name, atomics in {"allocate": 1, "release": 2}.items():
        kernel = compile_kernels("kernels.hip", arch)[name]
        path = kernel.shortest_path(FAST_PATHS[name])
        assert sum("_atomic_" in instruction for instruction in path) == atomics
        assert not any(
            each.startswith(("scratch_", "buffer_load", "buffer_store", "s_swappc"))
            for each in path
        )


@pytest.mark.parametrize("arch", ARCHS)
def test_the_containers_compile(arch):
    result = run_clang("containers.hip", arch, "-O0", "-emit-llvm", "-Wall", "-Wextra", "-Werror")
    assert result.returncode == 0, result.stderr


def test_a_push_holds_no_copy_of_the_heap():
    kernels = compile_kernels("containers.hip", "gfx1100")
    assert set(kernels) == {"write_rows", "extend_strings"}
    assert all(len(kernel.instructions) < 4000 for kernel in kernels.values())


def free_waits_for_its_bits(arch, headers):
    """On every path from the fast path's `or` to an add. Only a result shows that it has landed."""
    kernel = compile_kernels("release.hip", arch, headers=headers)["release"]
    route = kernel.shortest_route(FAST_PATHS["release"])
    mark = next(index for index in route if re.match(OR, kernel.instructions[index]))
    has_result = RETURNS_OLD_VALUE[arch] in kernel.instructions[mark].split()
    return has_result and not kernel.reaches(mark, ADD, without=WAIT_FOR_LOADS)


@pytest.mark.parametrize("arch", SOME_ARCHS)
def test_free_counts_a_chunk_only_after_its_bit_has_landed(arch):
    assert free_waits_for_its_bits(arch, HEADERS)


@pytest.mark.parametrize("arch", SOME_ARCHS)
def test_a_free_whose_count_ignores_the_bits_is_seen_not_to_wait(arch, tmp_path):
    headers = shutil.copytree(HEADERS, tmp_path / "hip")
    release = headers / "device" / "heap" / "release.h"
    text, count = re.subn("already_free == 0", "(void(already_free), true)", release.read_text())
    assert count == 1
    release.write_text(text)
    assert not free_waits_for_its_bits(arch, headers)


@pytest.mark.parametrize("arch", ["gfx90a", "gfx942", "gfx950", "gfx1201"])
def test_nothing_is_published_until_a_write_back_has_finished(arch):
    code = all_code("kernels.hip", arch)
    wait = "s_wait_storecnt(_dscnt)? 0x0$" if arch == "gfx1201" else WAIT_FOR_LOADS
    publishes = "(global|flat)_(store|atomic)|s_(setpc|swappc|endpgm)"
    write_backs = [
        index
        for index, instruction in enumerate(code.instructions)
        if instruction.startswith(("buffer_wbl2", "global_wb"))
    ]
    assert write_backs
    assert [index for index in write_backs if code.reaches(index, publishes, without=wait)] == []


def test_no_checks_makes_free_smaller():
    whole = compile_kernels("release.hip", "gfx942", headers=HEADERS)["release"]
    lean = compile_kernels("release.hip", "gfx942", "-DROCALLOC_NO_CHECKS")["release"]
    assert len(lean.instructions) < len(whole.instructions)


def test_wave64_mode_on_rdna_is_refused():
    result = run_clang("public_calls.hip", "gfx1100", "-mwavefrontsize64")
    assert result.returncode != 0
    assert "wavefrontsize" in result.stderr


def ordering_steps(kernel):
    """The steps between the kernel's first store and its ordinary load."""
    steps = []
    for instruction in kernel.instructions:
        if instruction.startswith(("buffer_", "global_wb", "global_inv")):
            steps.append(instruction)
        elif re.match(
            rf"{WAIT_FOR_LOADS}|s_waitcnt_vscnt null, 0x0|s_wait_storecnt 0x0", instruction
        ):
            steps.append("wait")
        elif access := re.match(r"global_(load|store|atomic).*offset:1024(.*)", instruction):
            steps.append((access[1], set(access[2].split())))
        elif "offset:2048" in instruction:
            return steps
    raise LookupError("the ordinary load is missing")


def required_steps(arch, operation, order, scope):
    rules = MODEL[arch][scope]
    releases, acquires = order in ("release", "acq_rel"), order in ("acquire", "acq_rel")
    before = [*rules.get("release", []), "wait"] if releases else []
    after = ["wait", *rules["acquire"]] if acquires else []
    if operation == "fence":
        return before + after[1:] if releases else after
    kind = operation if operation in ("load", "store") else "atomic"
    bits = {*rules.get(kind, "").split(), *[RETURNS_OLD_VALUE[arch]] * (kind == "atomic")}
    return [*before, (kind, bits), *after]


@pytest.mark.parametrize("arch", MODEL)
def test_atomics_and_fences_follow_the_memory_model(arch):
    kernels = compile_kernels("orders.hip", arch)
    assert len(kernels) == 32
    for name, kernel in kernels.items():
        operation, order, scope = re.fullmatch(r"([a-z]+)\d*_(\w+)_([a-z]+)", name).groups()
        assert ordering_steps(kernel) == required_steps(arch, operation, order, scope), name


@pytest.mark.parametrize("arch", MODEL)
def test_an_update_that_changes_nothing_is_not_turned_into_a_load(arch):
    kernels = compile_kernels("idle_updates.hip", arch)
    assert len(kernels) == 4
    for name, kernel in kernels.items():
        assert any(each.startswith("global_atomic") for each in kernel.instructions), name
