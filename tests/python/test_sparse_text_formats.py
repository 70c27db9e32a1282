"""Rutherford-Boeing and lists of edges, against SciPy, NetworkX's layout and cards typed here."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

from anysize import InvalidInput, dense, sparse


def load(folder, text, name="a.txt"):
    (folder / name).write_bytes(text.encode())
    return sparse.load(folder / name).toarray()


def boeing(kind, sizes, formats, *cards):
    return "\n".join(["A title", "3 1 1 1", f"{kind} {sizes} 0", formats, *cards, ""])


@settings(max_examples=25)
@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from(["a.rb", "a.rua", "a"]))
def test_what_scipy_writes_as_harwell_boeing(tmp_path_factory, rows, cols, name):
    matrix = sp.random(rows, cols, 0.3, "csc", random_state=rows) + sp.eye(rows, cols)
    scipy.io.hb_write(path := tmp_path_factory.mktemp("hb") / name, -matrix)

    assert np.allclose(sparse.load(path).toarray(), -matrix.toarray(), rtol=1e-15, atol=0)
    assert np.allclose(dense.load(path), -matrix.toarray(), rtol=1e-15, atol=0)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            boeing(
                "rsa", "2 2 3", "(3I1) (3I1) (1P,3D8.1)", "134", "122", " 1.0D+00-2.0D+00 3.0-001"
            ),
            [[1, -2], [-2, 0.3]],
        ),
        (boeing("rza", "2 2 1", "(3I2) (1I2) (1F4.1)", " 1 2 2", " 2", " 4.0"), [[0, -4], [4, 0]]),
        (
            boeing("cha", "2 2 1", "(3I2) (1I2) (2F4.1)", " 1 2 2", " 2", " 1.0 2.0"),
            [[0, 1 - 2j], [1 + 2j, 0]],
        ),
        (boeing("pra", "1 2 1", "(3I2) (1I2)", " 1 1 2", " 1"), [[0, 1]]),
        (
            boeing("ise", "3 2 4", "(3I2) (4I2) (6I2)", " 1 3 5", " 1 2 2 3", " 1 2 3 4 5 6"),
            [[1, 2, 0], [2, 7, 5], [0, 5, 6]],
        ),
    ],
)
def test_each_type_of_rutherford_boeing(tmp_path, text, expected):
    assert np.array_equal(load(tmp_path, text), expected)
    assert np.array_equal(load(tmp_path, text.replace("\n", "\r\n")), expected)


@pytest.mark.parametrize(
    ("cards", "words"),
    [
        ((" 1 2 3", " 1 2"), "ends inside its values"),
        ((" 1 4 3", " 1 2", " 1.0 2.0"), "line 5: pointer 2 is 4"),
        ((" 1 2 3", " 1 3", " 1.0 2.0"), "line 6: the row index 3 is out of range"),
        ((" 1 2 3", " 1 2", " 1.0  20"), "no decimal point"),
        ((" 1 2 3", " 1 2", " 1.0 2.0", " 3.0"), "comes after all"),
    ],
)
def test_faulty_cards_are_refused_with_the_line(tmp_path, cards, words):
    with pytest.raises(InvalidInput, match=words):
        load(tmp_path, boeing("rua", "2 2 2", "(3I2) (2I2) (2F4.1)", *cards), "a.rb")


@settings(max_examples=40)
@given(
    st.lists(st.tuples(*[st.integers(0, 9)] * 2, st.sampled_from([0.5, -2.25])), min_size=1),
    st.sampled_from([" ", "\t", ",", "; "]),
    st.sampled_from(["", "# a graph\n", "source,target,weight\n"]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_edges_add_into_their_matrix(tmp_path_factory, edges, separator, header, ending):
    sources, targets, weights = zip(*edges, strict=True)
    side = max(*sources, *targets) + 1
    text = header + "".join(f"{a},{b},{weight}\n" for a, b, weight in edges)

    found = load(
        tmp_path_factory.mktemp("edges"), text.replace(",", separator).replace("\n", ending)
    )

    assert np.array_equal(
        found, sp.coo_array((weights, (sources, targets)), (side, side)).toarray()
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 1 {}\n1 0 {'weight': 2.5}\n", [[0, 1], [2.5, 0]]),
        ("# ToNodeId\tFromNodeId\n0.0\t1.0\n", [[0, 0], [1, 0]]),
        ("target,source\n0,1\n", [[0, 0], [1, 0]]),
        ("# Undirected graph\n# Nodes: 2 Edges: 1\n0\t1\n", [[0, 1], [1, 0]]),
        ("# Undirected graph\n0\t1\n1\t0\n", [[0, 1], [1, 0]]),
        ("% sym positive\n% 1 2 2\n1 2 3 1700000000\n", [[0, 3], [3, 0]]),
        ("% bip unweighted\n1 3\n", [[0, 0, 1]]),
    ],
)
def test_what_a_list_says_of_itself_is_obeyed(tmp_path, text, expected):
    assert np.array_equal(load(tmp_path, text), expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0 1\n1 2 3\n", "line 2: .* has 3 field"),
        ("0 1\n1 -2\n", "line 2"),
        ("0,1\n#N/A,2\n", "line 2: .*#N/A"),
        ("from,to,weight\n0,1,\n", "Fill in the empty cells"),
        ("0 1 2 3\n", "has 4 field"),
        ("ann bob\nbob cy\n", "nodes with names must be numbered"),
        ("from,to,time\n0,1,1700000000\n", "Keep only"),
        ("# Nodes: 3 Edges: 3\n0 1\n", "promises 3 edges"),
        ("3 3 2\n1 1 1\n3 3 1\n", "may be an edge, or the sizes"),
    ],
)
def test_unclear_lists_are_refused(tmp_path, text, words):
    with pytest.raises(InvalidInput, match=words):
        load(tmp_path, text, "a.edges")


@pytest.mark.parametrize("name", ["a.csv", "a.edges", "a.txt"])
@pytest.mark.parametrize("text", ["0,1\n2,0\n1,2\n", "0,1,2\n2,0,1\n1,2,1\n"])
def test_the_numbers_of_pandas_columns_are_no_edge(tmp_path, name, text):
    with pytest.raises(InvalidInput, match=r"pandas' numbers of the columns.*source,target"):
        load(tmp_path, text, name)
    header = "source,target" + ",weight" * text.startswith("0,1,2")
    assert np.count_nonzero(load(tmp_path, f"{header}\n{text}", name)) == 3


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "5,3\n7,9\n"),
        ("a.tsv", "5\t3\t0.5\n7\t9\t2\n"),
        ("a.csv", "age,height,weight\n5,3,1\n7,9,2\n"),
        ("a.csv", "# x1,x2\n5,3\n7,9\n"),
        ("a.csv", "size,target\n5,3\n7,9\n"),
        ("a.txt", "x,y\n5,3\n7,9\n"),
    ],
)
def test_a_narrow_table_is_no_list_of_edges(tmp_path, name, text):
    with pytest.raises(InvalidInput, match="a list of edges or a dense table"):
        load(tmp_path, text, name)
    assert load(tmp_path, text, "a.edges").shape == (10, 10)


@pytest.mark.parametrize(
    "header",
    [
        "source,target",
        '"From","To"',
        "Source ID,Target ID",
        "node_1,node_2",
        "id1,id2",
        "userId,movieId",
        "# u,v",
        "# Directed graph: a.txt",
    ],
)
def test_a_table_that_names_nodes_is_one(tmp_path, header):
    assert load(tmp_path, f"{header}\n0,1\n1,1\n", "a.csv").tolist() == [[0, 1], [0, 1]]


def test_lists_of_snap_and_konect_need_no_header(tmp_path):
    assert load(tmp_path, "0 1\n1 1\n").tolist() == [[0, 1], [0, 1]]
    assert load(tmp_path, "% asym unweighted\n1\t2\n", "a.tsv").tolist() == [[0, 1], [0, 0]]
