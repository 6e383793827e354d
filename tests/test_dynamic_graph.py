"""examples/dynamic_graph.py and its reader, with networkx as the judge."""

import gzip
import json
import runpy
import subprocess
import sys
from pathlib import Path

import networkx as nx
import pytest
import scipy.io

from rocalloc import InputError

EXAMPLES = Path(__file__).parent.parent / "examples"
read_graph = runpy.run_path(EXAMPLES / "graph_files.py")["read_graph"]

# A triangle with a tail, whose vertices are 3, 10, 2^53 and 2^53 + 1.
BIG = 2**53
EDGES = [(3, 10), (10, BIG), (BIG, 3), (BIG, BIG + 1)]
NUMBERED = [[0, 1], [0, 2], [1, 2], [2, 3]]
MATRIX = "%%MatrixMarket matrix coordinate "


def lines(form, edges=EDGES):
    return "".join(form.format(*edge) for edge in edges)


def example(name, *arguments):
    command = [sys.executable, EXAMPLES / name, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def run_job(path, *arguments):
    result = example("dynamic_graph.py", path, "--json", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def answers(graph):
    return {
        "vertices": len(graph),
        "edges": graph.number_of_edges(),
        "triangles": sum(nx.triangles(graph).values()) // 3,
        "max_degree": max(degree for _, degree in graph.degree),
        "leaked_blocks": 0,
    }


def test_a_skewed_graph_gives_networkxs_answers(backend, tmp_path):
    path = tmp_path / "skewed.mtx"
    edges = 1500 if backend == "cpu" else 100_000
    assert example("skewed_graph.py", path, "--edges", edges).returncode == 0
    expected = answers(nx.from_scipy_sparse_array(scipy.io.mmread(path)))
    assert expected["edges"] == edges
    assert expected["max_degree"] > 8 * edges / expected["vertices"]
    assert run_job(path, "--backend", backend).items() >= expected.items()


@pytest.mark.one_mode
@pytest.mark.parametrize(
    ("graph", "share", "batches"),
    [(nx.complete_graph(24), 1, 3), (nx.wheel_graph(300), 0.9, 1), (nx.path_graph(2), 0, 7)],
    ids=["all-deleted", "hub", "one-edge"],
)
def test_any_share_in_any_batches_on_both_allocators(backend, tmp_path, graph, share, batches):
    path = tmp_path / "graph.txt"
    nx.write_edgelist(graph, path)
    options = ["--delete", share, "--batches", batches, "--vendor-seconds", 60]
    result = run_job(path, "--backend", backend, *options)
    assert result.items() >= answers(graph).items()
    updates = len(graph.edges) + 2 * int(share * len(graph.edges))
    assert result["updates"] == result["vendor_updates"] == updates


@pytest.mark.one_mode
def test_a_graph_with_no_edges_prints_zeroes(backend, tmp_path):
    path = tmp_path / "loops.txt"
    path.write_text("1 1\n2 2\n")
    printed = example("dynamic_graph.py", path, "--backend", backend).stdout
    assert "vertices: 2\nedges: 0\ntriangles: 0\nmax_degree: 0\nleaked_blocks: 0\n" in printed


def test_bad_input_gives_status_2_and_json(tmp_path):
    result = example("dynamic_graph.py", tmp_path / "absent.txt", "--json")
    assert result.returncode == 2
    assert json.loads(result.stdout) == {
        "ok": False,
        "error": f"{tmp_path / 'absent.txt'}: No such file or directory",
    }


FORMS = {
    "spaces": lines("  {}   {} \n"),
    "tabs-and-comments": "# Zürich\n% more\n\n" + lines("{}\t{}  # why\n"),
    "spreadsheet": "\ufeffEdges,,\r\nu,v,weight\r\n" + lines('"{}",{},0.5\r\n') + ",,\r\n",
    "decimal-commas": lines("{};{};0,5\n"),
    "mixed-separators": lines("{}, {}\n", EDGES[:2]) + lines("{}\t{}\r", EDGES[2:]),
    "attributes": lines("{} {} {{'weight': 2, 'kind': 'a'}}\n"),
    "repeats-and-loops": lines("{0} {1}\n{1} {0}\n{0} {0}\n{0} {1}\n"),
    "named-columns": ",weight,Target,Source\n" + lines("9,8,{},{}\n"),
    "fractions": lines("{}.0 {}.000e0\n"),
    "symmetric": MATRIX + "pattern symmetric\r\n% c\r\n4 4 4\r\n2 1\r\n3 1\r\n3 2\r\n4 3",
    "general": MATRIX[1:] + "real general\n4 4 6\n1 2 1\n2 1 -1\n3 1 2\n2 3 0.5\n4 3 1\n4 4 1\n",
    "dense": "%%MatrixMarket matrix array integer symmetric\n4 4\n" + "\n".join("0110010010"),
}


@pytest.mark.parametrize("form", FORMS)
def test_published_forms_give_one_graph(tmp_path, form):
    plain, compressed = tmp_path / "graph", tmp_path / "graph.gz"
    plain.write_bytes(FORMS[form].encode())
    compressed.write_bytes(gzip.compress(plain.read_bytes()))
    for graph in map(read_graph, (plain, compressed)):
        assert (graph.vertices, graph.edges.tolist()) == (4, NUMBERED)


def test_a_matrix_counts_its_isolated_vertices(tmp_path):
    path = tmp_path / "graph.mtx"
    path.write_text(MATRIX + "pattern general\n2000000000 2000000000 1\n5 1999999999\n")
    graph = read_graph(path)
    assert (graph.vertices, graph.edges.tolist()) == (2_000_000_000, [[0, 1]])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("g.txt", "", "no edges"),
        ("g.txt", "ann bob\nbob eve\n", "needs two whole numbers"),
        ("g.txt", "1 2\n# c\n3\n4 5\n", "line 3: .* '3'"),
        ("g.txt", "a b\n1 2\n\n2.5 3\n4 5\n", "line 4: .* '2.5 3'"),
        ("g.txt", "1 2\nnan 3\n", "line 2"),
        ("g.txt", f"1 {2**64}\n", "line 1"),
        ("g.txt", "1,234\t5\n", "line 1"),
        ("g.csv", "1;2\n1 200;35 000\n", "line 2"),
        ("g.tsv", "1\t2\n3\t1\u00a0200\n", "line 2: .*no space within"),
        ("g.tsv", "1 200\t3\n", "line 1"),
        ("g.tsv", "1\t2\n#N/A\t3\n", "line 2: .*#N/A"),
        ("g.csv", "1,,3\n", "line 1"),
        ("g.csv", ",u,v\n0,1,2\n", "line 1: name the vertices' columns"),
        ("g.mtx", "3 3 1\n1 2\n", "banner"),
        ("g.mtx", MATRIX + "pattern general\n2 3 1\n1 2\n", "2 by 3"),
        ("g.mtx", MATRIX + "pattern general\n3 3 2\n1 2\n", "Truncated"),
        ("g.mtx", MATRIX + "pattern general\n3 3 1\n1 4\n", "Line 3"),
        ("g.gz", "1 2\n", "Not a gzipped file"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_graph(tmp_path / name)
