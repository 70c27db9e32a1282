"""Files in and out, whole and damaged."""

import io
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import anysize
from anysize.sparse import load, multiply, save
from sparse_support import assert_same, random_csr, reference

A = random_csr(12, 12, 0.3)
BANNER = "%%MatrixMarket matrix coordinate real general\n"


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_reads_what_scipy_saves(layout, compressed, tmp_path):
    a = random_csr(12, 18, 0.3, np.complex64)
    a = sp.bsr_array(a, blocksize=(2, 3)) if layout == "bsr" else a.asformat(layout)
    a.data = np.asfortranarray(a.data)
    sp.save_npz(tmp_path / "a.npz", a, compressed)

    assert_same(load(tmp_path / "a.npz"), a.tocsr().sorted_indices())
    assert_same(multiply(str(tmp_path / "a.npz"), transpose_b=True), reference(a, a.T))
    plan = anysize.plan(multiply, tmp_path / "a.npz", transpose_b=True)
    assert plan.counts == anysize.plan(multiply, a, transpose_b=True).counts


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize("ending", [".npz", ".mtx", ".mtx.gz"])
def test_scipy_reads_what_is_written(device, ending, dtype, tmp_path):
    read = sp.load_npz if ending == ".npz" else lambda path: scipy.io.mmread(path).astype(dtype)
    a = random_csr(30, 30, 0.2, dtype)

    source = save(tmp_path / f"a{ending}", a.tocsc())
    output = multiply(a, out=str(tmp_path / f"c{ending}"), device=device)

    assert output == tmp_path / f"c{ending}"
    assert_same(read(source).tocsr(), a)
    assert_same(read(output).tocsr(), reference(a, a))


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def npz(method=zipfile.ZIP_STORED, **changes):
    members = {"format": b"csr", "shape": A.shape}
    members |= {"indptr": A.indptr, "indices": A.indices, "data": A.data} | changes
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as archive:
        for name, member in members.items():
            if member is not None:
                raw = isinstance(member, bytearray)
                archive.writestr(f"{name}.npy", bytes(member) if raw else npy(member))
    return stream.getvalue()


def promising_too_much():
    stream = io.BytesIO()
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**13,)}
    np.lib.format.write_array_header_1_0(stream, header)
    return bytearray(stream.getvalue() + A.data.tobytes())


DAMAGED = {
    "truncated.npz": (npz()[:-100], "truncated"),
    "empty.npz": (b"", "truncated"),
    "checksum.npz": (npz().replace(A.data[5:6].tobytes(), bytes(8)), "CRC"),
    "promise.npz": (npz(zipfile.ZIP_DEFLATED, data=promising_too_much()), "promises"),
    "header.npz": (npz(data=bytearray(b"\x93NUMPY\x01\x00\x04\x00{(((")), "damaged"),
    "pickle.npz": (npz(data=A.data.astype(object)), "never read"),
    "dense.npz": (npz(format=None), "no sparse matrix"),
    "format.npz": (npz(format="lil"), "format"),
    "missing.npz": (npz(indices=None), "indices"),
    "shape.npz": (npz(shape=(-1, 12)), "shape"),
    "rows.npz": (npz(shape=(10**15, 12)), "index pointers"),
    "fractions.npz": (npz(indices=A.indices / 2), "integers"),
    "range.npz": (npz(indices=A.indices + 5), "range|outside"),
    "decrease.npz": (npz(indptr=A.indptr[[0, 5, 1, *range(3, 13)]]), "decrease"),
    "truncated.mtx": (f"{BANNER}2 2 3\n1 1 1.000000\n2 2 1.000000\n".encode(), "3"),
    "promise.mtx": (f"{BANNER}2 2 {10**13}\n1 1 1\n".encode(), str(10**13)),
    "range.mtx": (f"{BANNER}2 2 1\n1 37 1\n".encode(), "37"),
    "comma.mtx": (f"{BANNER}2 2 1\n1 1 1,5\n".encode(), "1,5"),
    "binary.mtx": (bytes(range(255, 0, -1)), "binary.mtx"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_refused_with_the_cause(name, cli, tmp_path):
    content, cause = DAMAGED[name]
    (tmp_path / name).write_bytes(content)

    done = cli("sparse", "multiply", tmp_path / name, "-o", tmp_path / "c.npz", "--json")

    assert (done.code, done.json["error"]) == (2, "InvalidInput")
    assert [path.name for path in tmp_path.iterdir()] == [name]
    with pytest.raises(anysize.InvalidInput, match=cause):
        load(tmp_path / name)


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_any_damaged_byte_is_refused_or_harmless(method, tmp_path):
    whole, refused = npz(method), 0
    for position in range(0, len(whole), 3):
        content = bytearray(whole)
        content[position] ^= 0xFF
        (tmp_path / "a.npz").write_bytes(content)
        try:
            assert_same(load(tmp_path / "a.npz"), A)
        except anysize.InvalidInput:
            refused += 1
    assert refused > len(whole) // 6


def test_a_plan_reads_no_values_and_writes_nothing(tmp_path):
    a = random_csr(200, 200, 0.2)
    path = save(tmp_path / "a.npz", a)
    path.write_bytes(path.read_bytes().replace(a.data[-1:].tobytes(), bytes(8)))

    plan = anysize.plan(multiply, path, out=tmp_path / "c.npz", like="gtx680")

    assert plan.counts["products"] == np.diff(a.indptr)[a.indices].sum()
    assert "seconds" not in plan
    assert list(tmp_path.iterdir()) == [path]
    with pytest.raises(anysize.InvalidInput, match="CRC"):
        multiply(path)
