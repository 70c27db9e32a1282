"""pandas' headers of several levels, and its printed frames, give the frame's values."""

import numpy as np
import pandas as pd
import pytest

from anysize import InvalidInput, dense

X = np.random.default_rng(0).normal(size=(6, 4)).round(4)
COUNTS = np.random.default_rng(1).integers(0, 99, (6, 4))
INDICES = [
    pd.RangeIndex(6),
    pd.Index([3, 10, 200, 7, 8, 41]),
    pd.Index([3, 10, 200, 7, 8, 41], name="who"),
    pd.Index(list("uvwxyz"), name="who"),
    pd.MultiIndex.from_arrays([range(10, 16), range(30, 36)], names=["site", "day"]),
]


def text(folder, content, name="a.csv"):
    (folder / name).write_text(content)
    return folder / name


def levelled(values, second, index=None, names=None):
    return pd.DataFrame(
        values, index, pd.MultiIndex.from_product([["a", "b"], second], names=names)
    )


@pytest.mark.parametrize("values", [X, COUNTS])
@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize("second", [["x", "y"], [2020, 1990], [0.25, 0.5]])
def test_two_levels_are_a_header(tmp_path, values, index, second):
    frame = levelled(values, second, index)

    assert np.array_equal(dense.load(text(tmp_path, frame.to_csv())), values)
    assert np.array_equal(dense.load(text(tmp_path, "Title\n" + frame.to_csv(sep="\t"))), values)


def test_pivot_tables_and_aggregates(tmp_path):
    long = pd.DataFrame({"shop": [7, 7, 9, 9], "year": [1990, 2000] * 2, "v": X[0], "w": X[1]})
    pivots = [long.pivot_table(names, "shop", "year") for names in (["v"], ["v", "w"])]
    sums = [long.groupby("shop").agg({"v": how}) for how in (["min"], ["min", "max"])]
    for frame in *pivots, *sums:
        assert np.array_equal(dense.load(text(tmp_path, frame.to_csv())), frame)


def test_levels_name_the_columns(tmp_path):
    path = text(tmp_path, levelled(X, [1, 2], INDICES[2]).to_csv())

    assert np.array_equal(dense.load(path, columns="b_1,who"), np.c_[X[:, 2], INDICES[2]])
    assert np.array_equal(dense.load(path, drop="who"), X)


@pytest.mark.parametrize(
    "content",
    [
        levelled(X, [1, 2]).to_csv(index=False),
        levelled(X, [1, 2], names=["kind", "day"]).to_csv(),
        pd.DataFrame(X, columns=[list("abcd"), [5, 1, 7, 2]]).to_csv(),
        pd.DataFrame(X, columns=[[1990, 1990, 2000, 2000], [1, 2, 1, 2]]).to_csv(),
    ],
)
def test_a_level_that_may_be_data_must_be_declared(tmp_path, content):
    path = text(tmp_path, content)

    with pytest.raises(InvalidInput, match=r"line 2.*another level of the header, or data"):
        dense.load(path)
    assert np.array_equal(dense.load(path, header=True), X)
    assert len(dense.load(path, header=False, columns="2-")) > len(X)


def test_repeated_names_and_missing_rows_make_no_level(tmp_path):
    assert len(dense.load(text(tmp_path, "x,x,y\n1.5,2.5,3\n4,5,6\n7,8,1\n"))) == 3
    for top in ",a,b\nann,1,2", ",a,b\nann,,", ",a,a\n,1,2\nann,5,6":
        with pytest.raises(InvalidInput, match="the cell is empty"):
            dense.load(text(tmp_path, f"{top}\nbob,,\neve,3,4\nkim,7,1\n"))


@pytest.mark.parametrize("values", [X, COUNTS])
@pytest.mark.parametrize("index", INDICES)
@pytest.mark.parametrize("names", [list("abcd"), ["leaf width", "b", "c", "d"], range(4), ["a"]])
def test_the_index_of_a_printed_frame_is_no_feature(tmp_path, values, index, names):
    frame = pd.DataFrame(values[:, : len(names)], index, names)

    for title in "", "Some figures\n":
        assert np.array_equal(dense.load(text(tmp_path, title + frame.to_string(), "a.txt")), frame)


@pytest.mark.parametrize("index", INDICES)
def test_a_printed_frame_of_two_levels(tmp_path, index):
    for second in ["x", "y"], [1, 2]:
        path = text(tmp_path, levelled(X, second, index).to_string(), "a.txt")

        assert np.array_equal(dense.load(path, header=True), X)


def test_an_indented_name_is_still_the_first_columns(tmp_path):
    path = text(tmp_path, "   wide  tall\n7         2.5\n3         1.5\n", "a.txt")

    assert dense.load(path).tolist() == [[7, 2.5], [3, 1.5]]


def test_without_alignment_a_short_header_may_be_a_title(tmp_path):
    path = text(tmp_path, "wide tall\n0 1.5 2\n1 3 4\n2 5 7\n", "a.txt")

    with pytest.raises(InvalidInput, match="or a title"):
        dense.load(path)
    assert dense.load(path, header=True).tolist() == [[1.5, 2], [3, 4], [5, 7]]
    assert dense.load(path, header=False).shape == (3, 3)
    assert dense.load(text(tmp_path, "Some figures\n4 1.5 2\n1 3 4\n2 5 7\n")).shape == (3, 3)
