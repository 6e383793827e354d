"""The mutants still apply. mutate.py runs them, which takes too long for every change."""

import shutil

import pytest
from mutants import StaleMistake, find_mutants, weakened_orders

from rocalloc import include_dir


def test_every_mutant_changes_the_sources_in_its_own_way():
    mutants = find_mutants(include_dir())
    assert len({mutant.name for mutant in mutants}) == len(mutants)
    assert len({mutant.text for mutant in mutants}) == len(mutants)
    for mutant in mutants:
        assert mutant.text != (include_dir() / mutant.file).read_text(), mutant.name


def test_a_mistake_whose_text_is_gone_is_an_error(tmp_path):
    shutil.copytree(include_dir(), tmp_path, dirs_exist_ok=True)
    (tmp_path / "gpu" / "amd.h").write_text("")
    with pytest.raises(StaleMistake, match="readfirstlane"):
        find_mutants(tmp_path)


def test_each_order_scope_and_sync_is_weakened(tmp_path):
    (tmp_path / "rocalloc.h").write_text(
        "ROCALLOC_DEVICE void hand_over(u32* word) {\n"
        "  gpu::sync_lanes(mask);\n"
        "  hw::fence<acq_rel, device_scope>();\n"
        "  hw::store<relaxed, device_scope>(word, 0);\n"
        "  hw::store<release, system_scope>(word, 1);\n"
        "}\n"
    )
    assert [mutant.name.split(":", 1)[1] for mutant in weakened_orders(tmp_path)] == [
        "hand_over:fence-acq_rel-to-acquire",
        "hand_over:fence-acq_rel-to-release",
        "hand_over:store-release-to-relaxed",
        "hand_over:store-system-to-device",
        "hand_over:no-sync",
    ]
