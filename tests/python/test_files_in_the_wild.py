"""Files as statisticians, spreadsheets, MATLAB, beamlines and old Fortran programs leave them."""

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import tifffile

from anysize import InvalidInput, ct, dense, sparse

X = np.random.default_rng(0).normal(size=(6, 3)).round(4)
COUNTS = np.array([[5, 3, 8], [7, 9, 2], [4, 1, 6], [9, 0, 3], [2, 8, 1], [6, 2, 7]])
NAMES = ["Chad", "New Zealand", "Peru", "Fiji", "Oman", "Togo"]
LARGE = 2**53 + 1


def text(folder, content, name="a.csv"):
    (folder / name).write_text(content)
    return folder / name


@pytest.mark.parametrize("values", [X, COUNTS])
@pytest.mark.parametrize("headings", [(1990, 2000, 2015), (0, 1, 2), (400.5, 401.0, 401.5)])
@pytest.mark.parametrize("title", ["", "World figures\n\n"])
def test_a_header_of_numbers_is_never_taken_for_a_row(tmp_path, values, headings, title):
    frame = pd.DataFrame(values, pd.Index(NAMES, name="country"), headings)
    path = text(tmp_path, title + frame.to_csv())

    with pytest.raises(InvalidInput, match="may be a header or data"):
        dense.load(path, drop="1")
    assert np.array_equal(dense.load(path, drop="country", header=True), values)
    assert len(dense.load(path, drop="1", header=False)) == 7


@pytest.mark.parametrize(
    "frame",
    [pd.DataFrame(COUNTS), pd.DataFrame(X[:, 0]), pd.DataFrame(X, columns=[2001, 2002, 2003])],
)
def test_nor_is_one_with_no_words(tmp_path, frame):
    path = text(tmp_path, frame.to_csv(index=False))

    with pytest.raises(InvalidInput, match="may be a header or data"):
        dense.load(path)
    assert np.array_equal(dense.load(path, header=True), frame)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            "ann,1990,1994\nbob,1985,1999\neve,2001,1980\n",
            [[1990, 1994], [1985, 1999], [2001, 1980]],
        ),
        ("ann,25,170\nbob,30.5,180\n", [[25, 170], [30.5, 180]]),
        ("who,year,unem,inf\nann,1948,3.5,8\nbob,1949,5,1\n", [[1948, 3.5, 8], [1949, 5, 1]]),
        ('"who\nit is",a,b\n"ann\n\n# 1, ""x""\n",1,2\nbob,3,4\n', [[1, 2], [3, 4]]),
        ('who,a\n5" nail,1\n6" nail,2\n', [[1], [2]]),
        ("who,a\nin 1 or 2 of 3,1\non 4 5,2\nx,3\nfor 6 7 8 9 days,4\n", [[1], [2], [3], [4]]),
        ("who,a\nx;1;y,1\nz,2\nw,3\n", [[1], [2], [3]]),
        ("rating,a\nAverage,1\nGood,2\nAverage,3\n", [[1], [2], [3]]),
        ("who,a\nann,1\n# bob,2\neve,3\n", [[1], [3]]),
    ],
)
def test_cells_of_text_do_not_disturb_the_numbers(tmp_path, content, expected):
    assert np.array_equal(dense.load(text(tmp_path, content), drop="1"), expected)


def test_a_last_column_that_is_mostly_empty_costs_no_row(tmp_path):
    path = text(tmp_path, "who,x,remark\nann,1,late\nbob,2,\neve,3,\nkim,4,\n")

    assert np.array_equal(dense.load(path, columns="x"), [[1], [2], [3], [4]])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("who,a,b\nann,,NA\nbob,1,2\neve,3,4\n", "line 2: in column 2, the cell is empty"),
        ("colour,a,b\nred,1,2\n#00ff00,3,4\nblue,5,6\n", "line 3: .* may be a row or a comment"),
        ('who,a\nann,1\n"bob,2\neve,3\n', "line 3: a quote is not closed"),
    ],
)
def test_rows_are_not_skipped_in_silence(tmp_path, content, words):
    with pytest.raises(InvalidInput, match=words):
        dense.load(text(tmp_path, content), drop="1")


@pytest.mark.parametrize(
    "content",
    [
        '"a" "b b" "kind"\n"Mazda RX4" 1.5 2 "x y"\n"Fiat 128" 3 4 "z"\n"Valiant" 5 6 "z"\n',
        "a\tb b\tkind\nTP53\t1.5\t2\tx\nMYC\t3\t4\tz\nEGFR\t5\t6\tz\n",
        "a\tb b\tkind\n1\t1.5\t2\tx\n2\t3\t4\tz\n3\t5\t6\tz\n",
    ],
)
def test_what_write_table_of_r_writes(tmp_path, content):
    path = text(tmp_path, content, "a.txt")

    assert np.array_equal(dense.load(path, drop="kind"), [[1.5, 2], [3, 4], [5, 6]])
    assert np.array_equal(dense.load(path, columns=["b b"], header=True), [[2], [4], [6]])


@pytest.mark.parametrize(
    ("content", "headed", "bare"),
    [
        ("width\n1,5\n2,25\n", [[1.5], [2.25]], [[1, 5], [2, 25]]),
        ('"7","3"\n1,5\n4,2\n', [[1, 5], [4, 2]], [[7, 3], [1, 5], [4, 2]]),
    ],
)
def test_other_first_lines_that_may_be_headers(tmp_path, content, headed, bare):
    path = text(tmp_path, content)

    with pytest.raises(InvalidInput, match="Say which"):
        dense.load(path)
    assert np.array_equal(dense.load(path, header=True), headed)
    assert np.array_equal(dense.load(path, header=False), bare)


def test_what_is_left_out_or_not_applied_gets_a_note(tmp_path, caplog):
    dense.load(text(tmp_path, "a,b\n,\n1,2\n\n3,4\n,\n"))
    assert not caplog.text
    dense.load(text(tmp_path, "a,b\n1,2\n,\n3,4\n"))
    assert "such as line 3" in caplog.text
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("x", data=COUNTS).attrs["scale_factor"] = 0.01
    assert np.array_equal(dense.load(tmp_path / "a.h5"), COUNTS)
    assert "scale_factor is not applied" in caplog.text


@pytest.mark.parametrize("ending", [".tar", ".tar.gz", ".tar.xz", ".zip"])
def test_the_archives_of_pandas(tmp_path, ending):
    pd.DataFrame(X).to_csv(path := tmp_path / f"a.csv{ending}")

    assert np.array_equal(dense.load(path), X)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('"from" "to"\n"1" 0 1\n"2" 1 2\n', "numbers of rows"),
        ("from\tto\n1\t0\t1\n2\t1\t2\n", "numbers of rows"),
        ("# src dst timestamp\n0 1 1082040961\n", "Keep only an edge's source"),
        ("a,b,w\n0,1,50%\n", '"50%" is not a number'),
    ],
)
def test_what_is_no_weight_of_an_edge(tmp_path, content, words):
    with pytest.raises(InvalidInput, match=words):
        sparse.load(text(tmp_path, content, "a.edges"))


@pytest.mark.parametrize(
    ("name", "content", "load"),
    [
        ("a.csv", "a,b\n7,2\n3,{}\n", dense.load),
        ("a.tsv", "7\t2\n3\t{}\n", dense.load),
        ("a.libsvm", "1 1:2\n0 2:{}\n", dense.load),
        ("a.libsvm", "1 1:2\n0 2:{}\n", sparse.load),
        ("a.edges", "0 0 2\n1 1 {}\n", sparse.load),
    ],
)
def test_integers_in_text_are_exact_or_refused(tmp_path, name, content, load):
    for value in LARGE, -LARGE:
        with pytest.raises(InvalidInput, match=rf"line \d.*{value}.*2\^53"):
            load(text(tmp_path, content.format(value), name))
    for cell in f"{LARGE}.0", "1e300", str(2**53 - 1):
        assert load(text(tmp_path, content.format(cell), name))[1, 1] == float(cell)


@pytest.mark.parametrize(
    ("name", "kept", "lost"),
    [
        ("a.dmat", 2**60, LARGE),
        ("a.dmat.gz", -(2**63), 2**63 - 1),
        ("a.fmat", 2**24, 2**24 + 1),
        ("a.fmat", 0.5, 1e300),
    ],
)
def test_bidmat_files_keep_values_or_refuse_them(tmp_path, name, kept, lost):
    dense.save(tmp_path / name, np.array([[1, kept]]))
    with pytest.raises(InvalidInput, match="cannot keep the value"):
        dense.save(tmp_path / name, np.array([[1, lost]]))
    assert dense.load(tmp_path / name).tolist() == [[1, kept]]


def test_integers_joined_with_floats_are_exact_or_refused(tmp_path):
    paths = tmp_path / "a.npy", text(tmp_path, "0.5,2\n")
    np.save(paths[0], [[1, 2**60]])
    assert dense.load(paths).tolist() == [[1, 2**60], [0.5, 2]]
    np.save(paths[0], [[1, LARGE]])
    with pytest.raises(InvalidInput, match=rf"a\.npy' has the integer {LARGE}"):
        dense.load(paths)


def test_rutherford_boeing_from_the_days_of_cards(tmp_path):
    def cards(kind, *lines):
        return text(
            tmp_path, "\n".join(["Title", "3 1 1 1", f"{kind} 2 2 2 0", *lines, ""]), "a.rb"
        )

    start = "(5I2) (5I2) (4F4.1)", " 1 2 3"
    assert sparse.load(cards("rua", *start, " 1 2   3 4", " 1.0 2.0    7D+0")).sum() == 3
    with pytest.raises(InvalidInput, match="does not hold the 2 numbers"):
        sparse.load(cards("rua", *start, " 1 2", " 1.0 2.0 3.0"))
    with pytest.raises(InvalidInput, match=r"line 7.*2\^53"):
        sparse.load(cards("iua", "(3I2) (2I2) (2I17)", " 1 2 3", " 1 2", f"{1:17}{LARGE:17}"))
    with pytest.raises(InvalidInput, match="go with a matrix"):
        sparse.load(text(tmp_path, "Title\nrhsrd FULL r 5 2 10\n(5E10.1)\n", "b.rb"))


def test_a_single_number_in_a_file(tmp_path):
    np.save(tmp_path / "a.npy", 2.5)

    assert dense.load(tmp_path / "a.npy") == 2.5


def test_a_cell_array_that_ends_in_an_element_never_set(tmp_path):
    """MATLAB writes that as a tag alone."""
    cells = np.array([[X, "text", None]], object)
    cells[0, 2] = np.empty((0, 0))
    scipy.io.savemat(path := tmp_path / "a.mat", {"c": cells})
    content = bytearray(path.read_bytes()[:-48])
    content[-4:] = bytes(4)
    content[132:136] = (len(content) - 136).to_bytes(4, "little")
    path.write_bytes(content)

    assert np.array_equal(scipy.io.loadmat(path)["c"][0, 0], X)
    assert np.array_equal(dense.load(path), X)


def test_cells_and_arrays_of_structs_in_version_7_3(tmp_path):
    def put(name, value, of_class="double"):
        file[name] = value
        if of_class:
            file[name].attrs["MATLAB_class"] = np.bytes_(of_class)
        return file[name].ref

    def references(*items):
        return np.array([[item] for item in items], h5py.ref_dtype)

    with h5py.File(path := tmp_path / "a.mat", "w", userblock_size=512) as file:
        first, second = put("#refs#/a", X.T), put("#refs#/b", 2 * X.T)
        put("#refs#/c/x", 3 * X.T)
        put("views", references(first, second, file["#refs#/c"].ref), "cell")
        put("one", references(first), "cell")
        put("s/x", references(first, second), None)
        file["s"].attrs["MATLAB_class"] = np.bytes_("struct")
        circle = put("circle", references(first, first), "cell")
        file["circle"][...] = references(circle, circle)

    for name, factor in {"views{2}": 2, "views{3}.x": 3, "s(2).x": 2, "one": 1}.items():
        assert np.array_equal(dense.load(f"{path}:{name}"), factor * X)
    with pytest.raises(InvalidInput, match=r"views\{1\} \(6, 3\), views\{2\}"):
        dense.load(f"{path}:views")
    with pytest.raises(InvalidInput, match="a list of 2 arrays"):
        dense.load(f"{path}:circle")


@pytest.mark.parametrize("is_old", [False, True])
def test_the_signal_of_nexus_without_a_default(tmp_path, is_old):
    def plot(name):
        file[f"entry/{name}/counts"] = X[:, 0]
        file[f"entry/{name}"].attrs["NX_class"] = "NXdata"
        marked = file[f"entry/{name}/counts" if is_old else f"entry/{name}"]
        marked.attrs["signal"] = 1 if is_old else "counts"

    with h5py.File(path := tmp_path / "a.nx5", "w") as file:
        file["entry/sample/orientation_matrix"] = np.eye(3)
        file["entry"].attrs["NX_class"] = "NXentry"
        plot("data")
    assert np.array_equal(dense.load(path), X[:, 0])
    with h5py.File(path, "a") as file:
        plot("monitor")
    with pytest.raises(InvalidInput, match=r"entry/data/counts .* entry/monitor/counts"):
        dense.load(path)


@pytest.mark.parametrize(
    "how",
    [
        {"metadata": None},
        {"compression": "zlib"},
        {"imagej": True},
        {"imagej": True, "truncate": True},
    ],
)
def test_a_tiff_stack_that_was_cut_short_is_not_a_smaller_stack(tmp_path, caplog, how):
    images = np.random.default_rng(2).integers(1, 999, (6, 20, 24), "u2")
    tifffile.imwrite(path := tmp_path / "flats.tif", images, **how)
    np.save(tmp_path / "views.npy", images)
    geometry = ct.Geometry(
        DSO=100,
        DSD=150,
        nVoxel=(4, 4, 4),
        dVoxel=1,
        nDetector=(20, 24),
        dDetector=1,
        angles=range(6),
    )
    ct.load(tmp_path / "views.npy", geometry, flat=path)
    content = path.read_bytes()

    for tenths in range(4, 10):
        path.write_bytes(content[: len(content) * tenths // 10])
        with pytest.raises(InvalidInput, match=r"flats\.tif.*(truncated|damaged)"):
            ct.load(tmp_path / "views.npy", geometry, flat=path)
    assert not [record for record in caplog.records if record.name == "tifffile"]


def test_a_stray_link_after_the_only_page_is_no_damage(tmp_path, caplog):
    tifffile.imwrite(path := tmp_path / "a.tif", X.astype("f4"), metadata=None)
    with tifffile.TiffFile(path) as file:
        place = file.pages.next_page_offset
    with path.open("r+b") as stream:
        stream.seek(place)
        stream.write(b"\xff\xff")
    geometry = ct.Geometry(
        DSO=100, DSD=150, nVoxel=(4, 4, 4), dVoxel=1, nDetector=X.shape, dDetector=1, angles=[0]
    )

    assert np.allclose(ct.load(path, geometry)[0], X)
    assert "has one image" in caplog.text


def test_a_cone_beam_struct_of_heltomo(tmp_path):
    views = np.random.default_rng(1).random((4, 4, 4), np.float32)
    struct = {"sinogram": views.transpose(2, 0, 1), "parameters": {"distanceSourceOrigin": 100.0}}
    scipy.io.savemat(tmp_path / "a.mat", {"CtData": struct})
    geometry = ct.Geometry(
        DSO=100, DSD=150, nVoxel=(4, 4, 4), dVoxel=1, nDetector=(4, 4), dDetector=1, angles=range(4)
    )

    assert np.array_equal(ct.load(tmp_path / "a.mat", geometry)[0], views)
