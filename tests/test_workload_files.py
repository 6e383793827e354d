"""Reading workload files: what people type is understood, and a mistake is located and named."""

import math
import re
from fractions import Fraction
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from rocalloc import InputError
from rocalloc.paths import shipped_workloads
from rocalloc.workloads import loader, schema
from rocalloc.workloads.capacity import check_capacity
from rocalloc.workloads.distribution import Distribution

PINNED = Path(__file__).parent / "workloads" / "version1.yaml"
GIB = 2**30


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "job.yaml"


def load(path, text):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return loader.load(path)[0]


def job(*phases):
    """The phases start on line 3."""
    return "threads: 64\nphases:\n" + "".join(f"  - {phase}\n" for phase in phases)


def test_defaults(path):
    workload = load(path, job("alloc: {size: 8}", "free", "free:", "trim: {}"))
    assert (workload.name, workload.seed, workload.block) == ("job", 1, 256)
    assert (workload.heap.initial, workload.heap.limit) == (0, None)
    alloc, free, also_free, trim = workload.phases
    assert (alloc.per_thread, alloc.active, alloc.align) == (1, 1, 0)
    assert not alloc.zero and not alloc.until_full
    assert free == also_free and (free.fraction, free.by) == (1, "owner")
    assert trim.op == "trim"


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"---\n{text}...\n",
        lambda text: f"{text}---\n",
        lambda text: text.rstrip(),
        lambda text: text.replace("\n", " \t\n\n"),
        lambda text: text.replace("\n  - ", "\n- "),
        lambda text: text.replace("threads: 300", "threads:\t'0300'  # lanes"),
        lambda text: text.replace("true", "Yes").replace("0.5", "50%"),
        lambda text: yaml.safe_dump(yaml.safe_load(text)),
        lambda text: yaml.safe_dump(yaml.safe_load(text), canonical=True),
    ],
)
def test_a_file_saved_another_way_means_the_same(path, resave):
    assert load(path, resave(PINNED.read_text())) == loader.load(PINNED)[0]


@pytest.mark.parametrize("name", ["no", "010", "1e6", "2024-01-02", "Grüße", "[bold]x"])
def test_a_name_stays_as_it_was_typed(path, name):
    quoted = f"'{name}'" if name.startswith("[") else name
    assert load(path, f"name: {quoted}\n" + job("trim")).name == name


def test_anchors_and_merges_are_expanded(path):
    text = job("alloc: &small {size: 8, per_thread: 2}", "alloc: {<<: *small, per_thread: 3}")
    first, second = load(path, text).phases
    assert (first.size, second.per_thread) == (second.size, 3)


def alias_bomb():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12)]
    return "a0: &a0 x\n" + "".join(levels)


MISTAKES = {
    "unknown key": (job("free") + "treads: 3\n", 4, "unknown key 'treads'. Did you mean 'threads'"),
    "capital key": ("Threads: 3\nphases: [free]", 1, "Did you mean 'threads'"),
    "unknown phase": (job("free", "aloc: {size: 1}"), 4, "Did you mean 'alloc'"),
    "inner key": (job("alloc:\n      size: 1\n      zeroed: true"), 5, "Did you mean 'zero'"),
    "key of a range": (job("alloc: {size: {min: 1, mx: 2}}"), 3, "Did you mean 'max'"),
    "unknown value": (job("free: {by: others}"), 3, "Did you mean 'other'"),
    "key of trim": (job("trim: {all: true}"), 3, "takes none"),
    "repeated key": (job("free") + "threads: 3\n", 4, "'threads' is repeated: it is on line 1"),
    "repeated size": (job("alloc: {size: {weights: {1024: 1, 1K: 2}}}"), 3, "is repeated"),
    "no threads": ("phases: [free]", 1, "threads: this key is missing"),
    "no size": (job("free", "alloc"), 4, "alloc.size: this key is missing"),
    "no max": (job("alloc: {size: {min: 1}}"), 3, "'max' is missing"),
    "no phases": ("threads: 1\nphases: []", 2, "the list is empty"),
    "no value": ("threads:\nphases: [free]", 1, "found nothing"),
    "no dashes": ("threads: 1\nphases:\n  free: {}", 2, "expected a list"),
    "shallow indent": (job("alloc:\n    size: 1"), 4, "indent it further"),
    "missing dash": (job("free:\n    trim:"), 4, "start it with '- '"),
    "item of a list": (job("alloc:\n      size:\n      - 1\n      - 2 KiP"), 6, "unknown unit"),
    "upside down": (job("alloc: {size: {min: 9, max: 2}}"), 3, "above max"),
    "log of zero": (
        job("alloc: {size: {min: 0, max: 2, distribution: log_uniform}}"),
        3,
        "above 0",
    ),
    "no weight": (job("alloc: {size: {weights: {16: 0}}}"), 3, "no size has a weight"),
    "alignment": (job("alloc: {size: 1, align: 30}"), 3, "power of two"),
    "never full": (job("alloc: {size: 0, until_full: true}"), 3, "never fills"),
    "share": (job("free: {fraction: 50}"), 3, "between 0 and 1"),
    "boolean": (job("alloc: {size: 1, zero: maybe}"), 3, "true or false"),
    "comma": (job("alloc: {size: 1,024}"), 3, "thousands as 65_536"),
    "block": (job("free") + "block: 2048", 4, "the most is 1,024"),
    "version": ("version: 2\n" + job("free"), 1, "reads version 1"),
    "tiny heap": (job("free") + "heap: {limit: 0}", 4, "smallest heap"),
    "huge heap": (job("free") + "heap: {limit: 1 TiB}", 4, "largest heap"),
    "initial": (job("free") + "heap: {initial: 1 G, limit: 8 M}", 4, "above the limit"),
    "escape in a name": ('name: "\\e[2J"\n' + job("free"), 1, "printable"),
    "empty": ("# nothing\n", 1, "empty"),
    "prose": ("hello", 1, "expected `key: value`"),
    "tab": ("threads: 1\nphases:\n\t- free\n", 3, "tab"),
    "no-break space": ("threads:\xa01\nphases: [free]\n", 1, "no-break space"),
    "code fence": (f"```yaml\n{job('free')}```\n", 1, "Markdown"),
    "no space": ("threads:1\nphases: [free]\n", 1, "needs a space"),
    "no space in braces": (job("alloc: {size:16}"), 3, "needs a space"),
    "open brace": (job("alloc: {size: 1", "free"), 4, "from line 3"),
    "two documents": (job("free") + "---\n" + job("free"), 5, "second document"),
    "code page": ((job("free") + "# größe\n").encode("cp1252"), 4, "UTF-8"),
    "tag": ("threads: !!python/name:os.system\n", 1, "not supported"),
    "over 1 MiB": (job("free") + "#" * 2**20, 4, "larger than 1 MiB"),
    "nesting": ("threads: 1\nphases: " + "[" * 500_000, 2, "nesting"),
    "indents": ("".join(" " * n + "a:\n" for n in range(900)), 17, "deeper than 16"),
    "alias bomb": (alias_bomb(), 7, "once aliases are expanded"),
    "alias loop": ("threads: 1\nphases: &a [*a]", 2, "no finished anchor"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_gives_the_file_the_line_and_the_cause(path, mistake):
    text, line, cause = MISTAKES[mistake]
    with pytest.raises(InputError, match=f"^{re.escape(f'{path}:{line}: ')}.*{re.escape(cause)}"):
        load(path, text)


@pytest.mark.parametrize(
    "phase",
    [
        "alloc: {size: 1 GiB}",
        "alloc: {size: 16, per_thread: 1e9}",
        "alloc: {size: 16, align: 2 MiB, per_thread: 1000}",
        "realloc: {size: 1 GiB}",
        "churn: {size: 16, rounds: 1e15}",
    ],
)
def test_a_job_too_large_for_the_machine_is_refused_at_its_phase(path, phase):
    load(path, job("alloc: {size: 16}", phase))
    with pytest.raises(InputError, match=r"job\.yaml:4: .*too large for this machine"):
        check_capacity(*loader.load(path), "cuda", 16 * GIB)


@pytest.mark.parametrize("name", shipped_workloads())
def test_shipped_workloads_fit_a_small_machine(name):
    workload, source = loader.load(loader.find(name))
    assert workload.name == name
    assert check_capacity(workload, source, "cpu", 2 * GIB) < GIB


WORDS = [*schema.Workload.model_fields, *schema.Alloc.model_fields, "alloc", "free", "churn"]
WORDS += ["min", "max", "weights", "limit", "rounds", "<<", "1", "0", "1e30", "4 KiB"]
trees = st.recursive(
    st.sampled_from([*WORDS, None, True, -1, 0.5]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(WORDS), inner),
    max_leaves=8,
)


@st.composite
def damaged_files(draw):
    data = PINNED.read_bytes()
    at = draw(st.integers(0, len(data)))
    inserted = draw(st.binary(max_size=2) | st.text(":-,{}[]&*!'\"#\t\n 0").map(str.encode))
    return data[:at] + inserted + data[at + draw(st.integers(0, 12)) :]


@given(
    damaged_files()
    | trees.map(lambda tree: yaml.safe_dump({"threads": 1, "phases": [{"alloc": {"size": tree}}]}))
    | trees.map(yaml.safe_dump)
)
def test_any_file_is_read_or_refused_with_a_line(path, text):
    try:
        assert load(path, text).phases
    except InputError as error:
        assert re.match(rf"{re.escape(str(path))}:[1-9]\d*: \S", str(error))


@given(st.integers(1, 2**40), st.integers(0, 2**40))
def test_log_uniform_ranges_tile_the_span_and_weigh_each_doubling_alike(smallest, span):
    ranges = Distribution.log_uniform(smallest, smallest + span).ranges
    assert [each.smallest for each in ranges] == [smallest, *(r.largest + 1 for r in ranges[:-1])]
    assert ranges[-1].largest == smallest + span
    for each in ranges:
        width = Fraction(each.largest + 1 - each.smallest, each.smallest)
        assert float(each.weight) == pytest.approx(math.log1p(width))
