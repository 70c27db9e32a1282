"""Tables have names: columns are matched, chosen and left out by them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anysize import InvalidInput, dense

X = np.random.default_rng(0).normal(size=(30, 3)).round(4)
ROWS = np.arange(1, 31)


def table(path, delimiter=",", prefix="", **columns):
    rows = zip(*columns.values(), strict=True)
    lines = [prefix + delimiter.join(columns)]
    path.write_text("\n".join(lines + [delimiter.join(map(str, row)) for row in rows]) + "\n")
    return path


def abc(order="abc"):
    return {name: X[:, "abc".index(name.lower())] for name in order}


@settings(max_examples=25)
@given(st.permutations("abC"), st.sampled_from(",;\t "), st.sampled_from(["", "# "]))
def test_files_are_joined_by_name(tmp_path_factory, order, delimiter, prefix):
    folder = tmp_path_factory.mktemp("tables")
    second = table(folder / "2.txt", delimiter, prefix, **abc(order))

    assert np.array_equal(dense.load([table(folder / "1.csv", **abc()), second]), [*X, *X])


def test_queries_centres_and_transposed_factors_are_matched(cli, tmp_path):
    a, b = table(tmp_path / "a.csv", id=ROWS, **abc()), table(tmp_path / "b.csv", **abc("cab"))
    out = tmp_path / "out"

    assert np.array_equal(dense.knn(a, b, 1).indices[:, 0], ROWS - 1)
    clusters, axes = dense.kmeans(a, 30, init=b), dense.pca(a, 2)
    assert np.allclose(clusters.centers, X)
    assert np.array_equal(clusters.predict(b), ROWS - 1)
    assert np.allclose(axes.transform(b), axes.transform(X))
    assert cli("dense", "knn", a, "-q", b, "-k", 1, "-o", out).code == 0
    assert np.array_equal(np.load(out / "indices.npy")[:, 0], ROWS - 1)
    words = "-k", 30, "--init", b, "--iterations", 1, "-o", tmp_path / "k"
    assert cli("dense", "kmeans", a, *words).code == 0
    assert np.array_equal(np.load(tmp_path / "k/labels.npy"), ROWS - 1)
    assert cli("dense", "multiply", a, b, "--transpose-b", "-o", tmp_path / "c.npy").code == 0
    assert np.allclose(np.load(tmp_path / "c.npy"), X @ X.T)


def test_other_names_are_refused_unless_places_are_given(tmp_path):
    paths = table(tmp_path / "1.csv", **abc()), table(tmp_path / "2.csv", **abc("ab"), z=X[:, 2])

    with pytest.raises(InvalidInput, match=r"2\.csv' has the columns 'a', 'b', 'z'.*'c'.*drop="):
        dense.load(paths)
    assert np.array_equal(dense.load(paths, columns="1-"), [*X, *X])
    assert np.array_equal(dense.load(paths, drop="c,z"), np.tile(X[:, :2], (2, 1)))


@pytest.mark.parametrize(
    "how",
    [
        {"columns": "c, A"},
        {"columns": ["c", "a"]},
        {"columns": "4,1"},
        {"columns": [3, 0]},
        {"columns": [-2, "a"]},
        {"columns": "4-5,1", "drop": "note, long"},
    ],
)
def test_columns_are_chosen_by_name_or_place(tmp_path, how):
    kinds, notes = ['"x, y"', "z"] * 15, ["", "Mr. X"] * 15
    columns = {"a": X[:, 0], "kind": kinds, "b": X[:, 1], "c": X[:, 2], '"note, long"': notes}
    path = table(tmp_path / "x.csv", **columns)

    assert np.array_equal(dense.load(path, **how), X[:, [2, 0]])
    assert np.array_equal(dense.load(path, drop=["kind", "note, long"]), X)
    with pytest.raises(InvalidInput, match=r"line 2: in column 2.*leave 'kind' out with drop="):
        dense.load(path)


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ({"columns": "a,x"}, "has 'x', but .* only 'a', 'b', 'c'"),
        ({"drop": "x"}, "has 'x', but"),
        ({"columns": "0"}, "count from 1 to 3"),
        ({"columns": [3]}, "index 3"),
        ({"drop": "1-3"}, "leaves no column"),
        ({"columns": []}, "is empty"),
        ({"drop": [1.5]}, "Give names or numbers"),
    ],
)
def test_a_wrong_choice_is_refused(tmp_path, how, words):
    with pytest.raises(InvalidInput, match=words):
        dense.load(table(tmp_path / "x.csv", **abc()), **how)


def test_a_choice_needs_a_table(cli, tmp_path):
    np.save(tmp_path / "x.npy", X)
    done = cli("dense", "pca", tmp_path / "x.npy", "-k", 1, "--drop", "1", "--plan")

    assert (done.code, "--drop is for tables" in done.err) == (2, True)


def test_a_row_of_units_or_of_totals_is_no_header_and_no_point(tmp_path):
    (tmp_path / "1.csv").write_text("Sizes,,\nwide,tall\ncm,cm\n1,2\n")
    (tmp_path / "2.csv").write_text("tall,wide\ncm,cm\n4,3\n")
    (tmp_path / "total").write_text("name,a\nx,1\ny,2\nTotal,3\n")

    assert dense.load(tmp_path / "*.csv").tolist() == [[1, 2], [3, 4]]
    with pytest.raises(InvalidInput, match="line 4: the row 'Total' sums up"):
        dense.load(tmp_path / "total", drop="name")


def test_a_ragged_row_is_refused_among_dropped_columns(tmp_path):
    (tmp_path / "x.csv").write_text("a,b,c\n1,2,x\n3,4,y\n5,6,7,z\n")

    with pytest.raises(InvalidInput, match="line 4: it has 4 values"):
        dense.load(tmp_path / "x.csv", drop="c")


@pytest.mark.parametrize(
    "name", ["", "id", "ID", "Unnamed: 0", "index", "No.", "row", "PassengerId"]
)
@pytest.mark.parametrize("values", [ROWS, ROWS - 1, ROWS[::-1] * 7, [f"s{i}" for i in ROWS]])
def test_ids_are_no_features(tmp_path, name, values):
    assert np.array_equal(dense.load(table(tmp_path / "x.csv", **{name: values}, **abc())), X)


@pytest.mark.parametrize(
    ("name", "values"), [("index", X[:, 0]), ("shop_id", ROWS % 3), ("year", ROWS + 1990)]
)
def test_columns_that_only_look_like_ids_are_kept(tmp_path, name, values):
    path = table(tmp_path / "x.csv", **abc(), **{name: values})

    assert np.array_equal(dense.load(path), np.c_[X, values])


def test_row_numbers_under_another_name_are_asked_about(cli, tmp_path):
    path = table(tmp_path / "x.csv", **abc(), day=ROWS)
    words = "dense", "pca", path, "-k", 1, "--plan"

    assert "'day'" in cli(*words).err
    assert "of dimension 3" in cli(*words, "--drop", "day").out
    assert "of dimension 4" in cli(*words, "--columns", "1-4").out
    assert "of dimension 2" in cli(*words, "--columns", "a", "--columns", "day").out


def test_without_a_header_row_numbers_are_part_of_a_matrix_but_not_of_points(tmp_path, caplog):
    paths = [tmp_path / "1.csv", tmp_path / "2.csv"]
    for path, rows in zip(paths, (ROWS, ROWS + 30), strict=True):
        np.savetxt(path, np.c_[rows, X], delimiter=",")

    assert np.array_equal(dense.load(paths[0]), np.c_[ROWS, X])
    assert np.array_equal(dense.load(paths, points="rows"), [*X, *X])
    assert "only numbers the rows" in caplog.text


@pytest.mark.parametrize("delimiter", [";", "\t"])
def test_points_that_may_mark_thousands_are_refused(tmp_path, delimiter):
    path, text = (
        tmp_path / "x.csv",
        "a;b\n65.036;53.892\n12;7.400\n1.200;7\n".replace(";", delimiter),
    )
    path.write_text(text)
    with pytest.raises(InvalidInput, match=r"line 2: the point in '65\.036'"):
        dense.load(path)
    path.write_text(f"{text}0.125{delimiter}1\n")
    assert dense.load(path).tolist() == [[65.036, 53.892], [12, 7.4], [1.2, 7], [0.125, 1]]


def test_three_decimals_among_tabs_are_decimals(tmp_path):
    (tmp_path / "x.tsv").write_text("7\t1.250\n9\t170.100\n")

    assert dense.load(tmp_path / "x.tsv").tolist() == [[7, 1.25], [9, 170.1]]
