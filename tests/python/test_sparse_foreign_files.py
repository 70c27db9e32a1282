"""BIDMat's sparse files and LibSVM's text."""

import bz2
import gzip
import struct
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp

import anysize
from anysize._io.streams import compressed
from anysize.sparse import load, multiply
from sparse_support import assert_same, random_csr, reference

A = random_csr(30, 20, 0.2)
TEXT = "+1 1:1.5 3:-2\n-1 2:1e-3\n0\n+1 1:4 4:0.25\n"
X = sp.csr_array([[1.5, 0, -2, 0], [0, 1e-3, 0, 0], [0, 0, 0, 0], [4, 0, 0, 0.25]])


def smat(matrix, code=231):
    columns = sp.csc_array(matrix)
    values = columns.data.astype("<f4" if code % 100 == 31 else "<f8")
    rows = columns.indices.astype("<i4").tobytes() if code < 300 else b""
    header = struct.pack("<4i", code, *columns.shape, columns.nnz)
    return header + columns.indptr.astype("<i4").tobytes() + rows + values.tobytes()


def lz4(content):
    return compressed(".lz4", content) + compressed(".lz4", b"")


def write(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".LZ4", lz4)])
@pytest.mark.parametrize(
    ("name", "code", "dtype"),
    [("a.smat", 231, np.float32), ("a.sdmat", 241, np.float64), ("a.smat", 241, np.float64)],
)
def test_bidmat(tmp_path, name, code, dtype, suffix, pack):
    path, a = write(tmp_path / f"{name}{suffix}", pack(smat(A, code))), A.astype(dtype)

    assert load(path).dtype == dtype
    assert_same(load(path), a)
    assert_same(multiply(path, transpose_a=True), reference(a.T, a))
    assert anysize.plan(multiply, path, transpose_b=True).counts["a_entries"] == A.nnz


@pytest.mark.parametrize("code", [331, 341])
def test_bidmat_without_rows_fills_each_column_from_the_top(tmp_path, code):
    a = sp.csr_array([[1.0, 0, 3, 6], [2, 0, 4, 0], [0, 0, 5, 0]])
    assert_same(load(write(tmp_path / "a.smat", smat(a, code))), a)


@pytest.mark.parametrize("shape", [(0, 0), (3, 0), (0, 3), (3, 3)])
def test_bidmat_without_entries(tmp_path, shape):
    assert_same(load(write(tmp_path / "a.smat", smat(sp.csr_array(shape)))), sp.csr_array(shape))


def patched(at, number):
    content = bytearray(smat(A))
    struct.pack_into("<i", content, 4 * at, number)
    return bytes(content)


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress)])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "truncated"),
        (smat(A)[:-1], "truncated"),
        (smat(A) + b"\0", "longer"),
        (gzip.compress(smat(A), mtime=0), "end its name in .gz"),
        (b"30 20 1\n0 0 1.0\n\n", "Matrix Market"),
        (patched(0, 130), "type code is 130"),
        (patched(1, -5), "damaged"),
        (patched(4, 1), "from 1"),
        (patched(6, 10_000), "10000"),
        (patched(30, 12_345), "12345"),
    ],
    ids=range(10),
)
def test_damaged_bidmat(tmp_path, content, cause, suffix, pack):
    with pytest.raises(anysize.InvalidInput, match=rf"a\.smat.*{cause}"):
        load(write(tmp_path / f"a.smat{suffix}", pack(content)))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("x.libsvm", TEXT),
        ("a9a", TEXT),
        ("x.txt.gz", gzip.compress(TEXT.encode())),
        ("x.svm.lz4", lz4(TEXT.encode())),
        ("x.svm", "\ufeff" + TEXT.replace("\n", " \r\n").replace(" ", "\t")),
        ("x.svm", "# made by hand\n\n" + TEXT.rstrip()),
        ("x.svm", "1,2 qid:3 3:-2 1:1.5 # a note\n 2:.001\n0\n1 1:+4 4:25E-2\n"),
        ("x.svm", "1 0:1.5 2:-2\n1 1:1e-3\n1\n1 0:4 3:0.25\n"),
        ("x.svm", "1 3:-2 1:1.5\n1 2:1e-3\n1\n1 4:0.25 1:4\n"),
    ],
    ids=range(9),
)
def test_libsvm_as_it_is_saved(tmp_path, name, content):
    path = write(tmp_path / name, content)
    assert_same(load(path), X)
    assert_same(multiply(path), reference(X, X))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.svm", "", "no rows"),
        ("x.svm", "1 1:2\n1 4:1,5\n", "line 2: '4:1,5'"),
        ("x.svm", "1 1:2\n1 4:1.2.3\n", "line 2: '4:1.2.3'"),
        ("x.svm", "1 1:2\n1 4:\n", "line 2: '4:'"),
        ("x.svm", "1 1:2\n1 -4:1\n", "line 2: '-4:1'"),
        ("x.svm", "1 1:2 1:3\n", "line 1: an index is given twice"),
        ("x.svm", TEXT.encode("utf-16"), "UTF-8"),
        ("x.svm.bz2", bz2.compress(TEXT.encode())[:-9], "truncated"),
        ("x.svm.gz", gzip.compress(TEXT.encode())[:-9], "truncated"),
    ],
    ids=range(9),
)
def test_damaged_libsvm(tmp_path, name, content, cause):
    with pytest.raises(anysize.InvalidInput, match=cause):
        load(write(tmp_path / name, content))


def test_libsvm_files_that_meet_along_their_features_share_them(tmp_path, cli):
    x, query = write(tmp_path / "x.svm", TEXT), write(tmp_path / "q.svm", "1 1:2 2:3\n")

    run = cli("sparse", "multiply", query, x, "--transpose-b", "-o", tmp_path / "c.npz")

    assert run.code == 0
    assert_same(load(tmp_path / "c.npz"), reference(sp.csr_array([[2, 3, 0, 0]]), X.T))


def test_large_files_are_read_in_pieces(tmp_path):
    datasets = pytest.importorskip("sklearn.datasets")
    a = random_csr(3000, 1000, 0.05)
    datasets.dump_svmlight_file(a, np.ones(3000), str(tmp_path / "a.svm"))
    assert_same(load(tmp_path / "a.svm", host_memory="256KiB", scratch=tmp_path), a)

    a = random_csr(2000, 2000, 0.25)
    path = write(tmp_path / "a.sdmat", smat(a, 241))
    tracemalloc.start()
    loaded = load(path, host_memory="1MiB", scratch=tmp_path)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert_same(loaded, a)
    assert peak < a.data.nbytes
