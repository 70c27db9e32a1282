"""Every format, against the library that owns it or bytes laid out by hand."""

import gzip
import struct

import h5py
import numpy as np
import pytest
import scipy.io

import anysize
from anysize import dense
from dense_support import assert_close, sample

X = np.array([[1.5, -2, 0], [0, 4.25, 1e-3], [7, 8, 9], [-1, 0, 0.5]])
ROWS = ["1.5,-2,0", "0,4.25,1e-3", "7,8,9", "-1,0,0.5"]
TEXT = "\n".join(ROWS) + "\n"


def write(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def bidmat(matrix, code=130, dtype="<f4"):
    return struct.pack("<4i", code, *matrix.shape, 0) + matrix.astype(dtype).tobytes("F")


def lz4_java(content):
    """One stored block, one compressed one if there is more, and the end mark."""
    block, xxhash = pytest.importorskip("lz4.block"), pytest.importorskip("xxhash")
    stream = b""
    for method, part in (0x10, content[:20]), (0x20, content[20:]):
        packed = part if method == 0x10 else block.compress(part, store_size=False)
        checksum = xxhash.xxh32(part, seed=0x9747B28C).intdigest() & 0xFFFFFFF
        stream += b"LZ4Block" + struct.pack("<BiiI", method | 6, len(packed), len(part), checksum)
        stream += packed
    return stream + b"LZ4Block\x16" + bytes(12)


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "a,b,c\n" + TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        "Measurements 2024\n\nx 1,x 2,x 3\n" + TEXT + ",,\n\n",
        "# made by hand\n" + TEXT.replace(",", "\t"),
        "Run 7\n" + TEXT.replace(",", "   "),
        TEXT.replace(",", ", "),
        TEXT.replace("\n", ",\n"),
        ("a,b,c\n" + TEXT).replace("\n", ",\n"),
        "a;b;c\n" + TEXT.replace(",", ";").replace(".", ","),
        "".join('"' + row.replace(",", '","') + '"\n' for row in ROWS),
        ",0,1,2\n" + "".join(f"{i},{row}\n" for i, row in enumerate(ROWS)),
        '"","a","b","c"\n' + "".join(f'"r{i}",{row}\n' for i, row in enumerate(ROWS)),
        ",2020,2021,2022\n" + "".join(f"r{i},{row}\n" for i, row in enumerate(ROWS)),
        ('"a","b","c"\n' + "".join(f'"{i}",{row}\n' for i, row in enumerate(ROWS))).replace(
            ",", " "
        ),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    assert np.array_equal(dense.load(write(tmp_path / "x.CSV", text)), X)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,2,3\n4,5\n6,7,8\n", "line 2: it has 2 values, and the first row has 3"),
        ("1,2\n3,4\n\n5,x\n", "line 4: in column 2, 'x' is not a number"),
        ("1,2,3\n4,,6\n", "line 2: in column 2, the cell is empty"),
        ("a,b,c\n,2,3\n" + TEXT, "line 2: in column 1, the cell is empty"),
        ("a,b,c\n1,2,\n4,5,\n", "line 2: in column 3, the cell is empty"),
        ("a\tb\tc\n1\t2\t\n4\t5\t\n", "line 2: in column 3, the cell is empty"),
        ("a,b,c\n", "no numbers up to line 1"),
        (",2.5,3\n" + TEXT, "line 1.*header=True"),
        (TEXT + "#DIV/0!,2,3\n", "line 5: in column 1, '#DIV/0!' is not a number"),
        ("a,b,c\n#N/A,2,3\n" + TEXT, "line 2: in column 1, '#N/A'"),
        ("a,b,c\nNA,NA,NA\n" + TEXT, "line 2: in column 1, 'NA'"),
        ("a,b,c\n1,x\n" + TEXT, "line 2"),
        ("1,2,x\n" + TEXT, "line 1.*header=True"),
        ("0,1,2\n" + TEXT, "line 1.*header=True"),
        ("1,234;5\n7;2,500\n", "decimals or thousands"),
        ("1,5;2\n1.000;3\n", "line 2.*another decimal mark"),
        ("", "no numbers"),
        (TEXT.encode("utf-16"), "UTF-8"),
    ],
)
def test_unclear_tables_are_refused_with_the_place(tmp_path, text, words):
    with pytest.raises(anysize.InvalidInput, match=words):
        dense.load(write(tmp_path / "x.csv", text))


def test_a_header_of_numbers_can_be_declared(tmp_path):
    path = write(tmp_path / "x.csv", "0,1,2\n" + TEXT)
    assert np.array_equal(dense.load(path, header=True), X)
    assert np.array_equal(dense.load(path, header=False), [[0, 1, 2], *X])


def test_libsvm_files_share_their_width(tmp_path):
    first = write(tmp_path / "a.txt", "+1 1:1.5 2:-2\n-1 qid:3 3:1e-3 2:4.25 # note\n")
    second = write(tmp_path / "b.libsvm.gz", gzip.compress(b"1,2 1:7\n0\n"))
    assert np.array_equal(dense.load([first, second]), [*X[:2], [7, 0, 0], [0, 0, 0]])
    assert np.array_equal(dense.load(write(tmp_path / "c.svm", "1 0:2 1:3\n")), [[2, 3]])
    with pytest.raises(anysize.InvalidInput, match="line 2: '4:x'"):
        dense.load(write(tmp_path / "d.svm", "1 1:2\n1 4:x\n"))
    with pytest.raises(anysize.InvalidInput, match=r"e\.svm' has no rows"):
        dense.load([first, write(tmp_path / "e.svm", "")])


@pytest.mark.parametrize(
    ("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".lz4", lz4_java)]
)
def test_bidmat_and_idx(tmp_path, suffix, pack):
    for ending, code, dtype in (
        ("fmat", 130, "<f4"),
        ("dmat", 140, "<f8"),
        ("imat", 110, "<i4"),
        ("lmat", 120, "<i8"),
    ):
        path = write(tmp_path / f"x.{ending}{suffix}", pack(bidmat(X, code, dtype)))
        assert np.array_equal(dense.load(path), X.astype(dtype))
        assert dense.load(path, points="columns").shape == (3, 4)
    images = np.arange(24).reshape(2, 3, 4)
    for code, dtype in (8, "u1"), (11, ">i2"), (13, ">f4"):
        content = struct.pack(">HBB3I", 0, code, 3, 2, 3, 4) + images.astype(dtype).tobytes()
        path = write(tmp_path / f"train-images-idx3-ubyte{suffix}", pack(content))
        assert np.array_equal(dense.load(path), images.reshape(2, 12))


def test_npy_hdf5_and_mat(tmp_path):
    np.save(tmp_path / "f.npy", np.asfortranarray(X.astype(">f8")))
    scipy.io.savemat(tmp_path / "old.mat", {"X": X, "y": np.arange(4), "note": "text"})
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["plain"] = X
        file.create_dataset("group/packed", data=X, compression="gzip", chunks=(3, 2))
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file["X"] = X.T
        file["X"].attrs["MATLAB_class"] = np.bytes_("double")
    for name in "f.npy", "old.mat", "old.mat:X", "new.mat", "x.h5:plain", "x.h5:/group/packed":
        assert np.array_equal(dense.load(tmp_path / name), X), name
    with pytest.raises(anysize.InvalidInput, match=r"group/packed \(4, 3\), plain.*x\.h5:NAME"):
        dense.load(tmp_path / "x.h5")


def test_patterns_match_in_numerical_order_along_the_points(tmp_path):
    for number, column in zip([2, 10, 11], X.T, strict=True):
        write(tmp_path / f"part{number}.dmat", bidmat(column[:, None], 140, "<f8"))
    assert np.array_equal(dense.load(tmp_path / "part*.dmat", host_memory=0), X)
    with pytest.raises(anysize.InvalidInput, match="has 3 features"):
        dense.load([tmp_path / "part2.dmat", write(tmp_path / "x.csv", TEXT)])


@pytest.mark.parametrize(
    "name", ["x.npy", "x.h5", "x.fmat", "x.fmat.gz", "x.fmat.lz4", "x.csv.gz", "x.mat"]
)
def test_truncated_files_are_refused(tmp_path, name):
    pytest.importorskip("lz4")
    path, x = tmp_path / name, sample(np.random.default_rng(0), (200, 30))
    scipy.io.savemat(path, {"x": x}) if name == "x.mat" else dense.save(path, x)
    content = path.read_bytes()
    for length in 0, 7, len(content) // 2, len(content) - 1:
        with pytest.raises(anysize.InvalidInput, match=name):
            dense.load(write(path, content[:length]))


def test_pickles_and_impossible_headers_are_refused(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}, {}]))
    vast = struct.pack("<4i", 130, 2**31 - 1, 2**31 - 1, 0)
    write(tmp_path / "vast.fmat", vast)
    write(tmp_path / "vast.fmat.gz", gzip.compress(vast))
    for name, words in (
        ("objects.npy", "object"),
        ("vast.fmat", "truncated"),
        ("vast.fmat.gz", "truncated"),
        ("absent.csv", "No such file"),
    ):
        with pytest.raises(anysize.InvalidInput, match=words):
            dense.load(tmp_path / name)


@pytest.mark.parametrize(
    "name", ["c.npy", "c.h5", "c.csv", "c.tsv.gz", "c.fmat", "c.dmat", "c.fmat.gz"]
)
def test_products_stream_to_every_format(device, cli, tmp_path, name):
    a = sample(np.random.default_rng(0), (20, 700))
    source, output = write(tmp_path / "a.fmat", bidmat(a)), tmp_path / name
    flags = "--transpose-a", "--device", device, "--memory", "1MiB", "--host-memory", "1MiB"

    done = cli("dense", "multiply", source, source, "-o", output, *flags, "--json")

    assert done.code == 0, done.err
    assert done.json["peak_bytes"] <= done.json["planned_bytes"] <= 1 << 20
    if name == "c.h5":
        with h5py.File(output) as file:
            found = file["data"][:]
    elif "mat" in name:
        content = gzip.decompress(output.read_bytes()) if "gz" in name else output.read_bytes()
        assert struct.unpack("<4i", content[:16]) == (140 if "dmat" in name else 130, 700, 700, 0)
        found = np.frombuffer(content[16:], "<f8" if "dmat" in name else "<f4").reshape(700, 700).T
    else:
        found = (
            np.load(output)
            if "npy" in name
            else np.loadtxt(output, delimiter="," if "csv" in name else "\t")
        )
    assert_close(found, a.T.astype(np.float64) @ a, "float32")


@pytest.mark.parametrize("ending", ["npy", "h5", "csv", "dmat", "dmat.lz4"])
def test_what_is_saved_loads_exactly(tmp_path, ending):
    pytest.importorskip("lz4")
    x = sample(np.random.default_rng(1), (5000, 40), "float64")[::-1, 1:]
    assert np.array_equal(dense.load(dense.save(tmp_path / f"x.{ending}", x, host_memory=0)), x)


def test_mining_commands_write_each_result(device, cli, tmp_path):
    x = sample(np.random.default_rng(2), (400, 6))
    parts = [write(tmp_path / f"{i}.fmat", bidmat(part.T)) for i, part in enumerate(np.split(x, 2))]
    expected = {
        "kmeans": vars(dense.kmeans(x, 3, device=device)),
        "knn": dense.knn(x, x, 3, device=device)._asdict(),
        "pca": {
            "components": (found := dense.pca(x, 3)).components,
            "transform": found.transform(x),
        },
    }
    for command, results in expected.items():
        folder = tmp_path / "new" / command
        assert cli("dense", command, *parts, "-k", 3, "-o", folder, "--plan").code == 0
        assert not folder.exists()
        done = cli("dense", command, *parts, "-k", 3, "-o", folder, "--device", device)
        assert "400 of dimension 6" in done.out, done.err
        assert (folder / f"{command}.png").read_bytes().startswith(b"\x89PNG")
        for name in results.keys() - {"iterations", "_settings", "_features"}:
            assert np.allclose(np.load(folder / f"{name}.npy"), results[name], atol=1e-5)
    assert (
        "6 of dimension 200"
        in cli("dense", "pca", parts[0], "-k", 1, "--points", "rows", "--plan").out
    )


def test_failed_commands_leave_nothing(cli, tmp_path):
    good, holed = write(tmp_path / "x.csv", TEXT), write(tmp_path / "nan.csv", TEXT + "1,nan,2\n")
    output = tmp_path / "out.npy"
    for words, code, cause in [
        (["kmeans", holed, "-k", 2], 2, "Row 4"),
        (["kmeans", good, "-k", 5], 2, "4 points"),
        (["knn", good, "-k", 2, "--memory", "8B"], 3, "--memory"),
        (["multiply", good, good], 2, "3 columns meet 4 rows"),
    ]:
        done = cli("dense", *words, "-o", output, "--json")
        assert done.code == code
        assert cause in done.json["message"]
        assert not output.exists()


@pytest.mark.parametrize("blank", ["\f", "\v ", "\x1c", "\xa0", "\u3000,\u2003"])
@pytest.mark.parametrize(("name", "rows"), [("x.csv", "1 2|3 4"), ("x.svm", "0 1:1 2:2|1 1:3 2:4")])
def test_a_row_of_unusual_spaces_is_empty(cli, tmp_path, blank, name, rows):
    (tmp_path / name).write_text(f"|{rows}|".replace("|", f"\n{blank}\n"), encoding="utf-8")
    words = tmp_path / name, tmp_path / name, "-o", tmp_path / "c.npy"
    assert cli("dense", "multiply", *words).code == 0
    np.testing.assert_array_equal(np.load(tmp_path / "c.npy"), [[7, 10], [15, 22]])
