"""Every reader of a stream takes every compression, and the members of archives."""

import bz2
import gzip
import io
import lzma
import sys

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import mcgpu_support
import samples
from anysize import InvalidInput, _core, dense, sparse, spikes
from anysize._job import Job
from samples import tarred, zipped

X = samples.MATRIX


def market(matrix):
    scipy.io.mmwrite(file := io.BytesIO(), sp.coo_array(matrix))
    return file.getvalue()


def zstd(content):
    pytest.importorskip("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    return pytest.importorskip("imagecodecs").zstd_encode(content)


def text(matrix):
    return "".join(",".join(map(str, row)) + "\n" for row in matrix).encode()


PACKERS = {
    ".gz": lambda _, content: gzip.compress(content),
    ".bz2": lambda _, content: bz2.compress(content[:9]) + bz2.compress(content[9:]),
    ".xz": lambda _, content: lzma.compress(content),
    ".zst": lambda _, content: zstd(content[:9]) + zstd(content[9:]),
    ".zip": lambda name, content: zipped({name: content, f"__MACOSX/._{name}": b"\0"}),
    ".tar.gz": lambda name, content: gzip.compress(tarred({f"folder/{name}": content})),
    ".tar.bz2": lambda name, content: bz2.compress(tarred({name: content})),
}
LIBSVM = b"1 1:1.5 3:2\n1 3:-3\n0 1:4 2:5\n0 2:6 3:7\n"


def packed(folder, name, content, ending):
    (path := folder / f"{name}{ending}").write_bytes(PACKERS[ending](name, content))
    return path


@pytest.mark.parametrize("ending", PACKERS)
def test_matrices(tmp_path, ending):
    files = {"x.npy": samples.npy(X), "x.csv": text(X), "x.fmat": samples.FMAT}
    of_both = {"x.mtx": market(X), "x.svm": LIBSVM, "x.txt": LIBSVM, "x": market(X)}
    for name, content in (files | of_both).items():
        path = packed(tmp_path, name, content, ending)
        assert np.array_equal(dense.load(path), X), name
        assert name in files or np.array_equal(sparse.load(path).toarray(), X), name
    assert dense.load(packed(tmp_path, "a-idx3-ubyte", samples.IDX, ending)).shape == (2, 4)


@pytest.mark.parametrize("ending", [".bz2", ".xz", ".zst", ".zip"])
def test_the_files_that_mcgpu_names(tmp_path, ending):
    mcgpu_support.write_named_files(tmp_path)
    path = mcgpu_support.write_input(tmp_path)
    for name in "line.spc", "box.vox", "a.mcgpu.gz":
        content = (tmp_path / name).read_bytes()
        content = gzip.decompress(content) if name.endswith(".gz") else content
        packed(tmp_path, name.removesuffix(".gz"), content, ending)
        (tmp_path / name).unlink()

    found = _core.xray_read_input(path, Job())

    assert {file.suffix for file in found.files[1:]} == {ending}


@pytest.mark.parametrize("ending", PACKERS)
@pytest.mark.parametrize("name", ["x.mtx", "x.csv"])
def test_cut_or_changed_data_is_refused(tmp_path, name, ending):
    x = np.random.default_rng(0).integers(1, 99, (200, 9))
    path = packed(tmp_path, name, market(x) if name == "x.mtx" else text(x), ending)
    content = path.read_bytes()
    for length in 5, len(content) // 2, len(content) - 3:
        path.write_bytes(content[:length])
        with pytest.raises(InvalidInput, match=name):
            dense.load(path)
    if ending != ".zst":  # whose checksum is optional
        changed = bytearray(content)
        changed[len(content) // 3] ^= 0x55
        path.write_bytes(changed)
        with pytest.raises(InvalidInput, match=name):
            dense.load(path)


def test_the_collections_define_their_member(tmp_path):
    members = {"k/k_b.mtx": market(X[:, :1]), "k/k.mtx": market(X), "k/k_notes.txt": b"words"}
    for name in "k.tar.gz", "renamed.tgz":
        (tmp_path / name).write_bytes(gzip.compress(tarred(members)))
        assert np.array_equal(sparse.load(tmp_path / name).toarray(), X)
    assert sparse.load(tmp_path / "k.tar.gz:k_b.mtx").shape == (4, 1)
    members = {"g/README.g": b"words", "g/out.g": b"% asym unweighted\n1 2\n"}
    (tmp_path / "download.tsv.g.tar.bz2").write_bytes(bz2.compress(tarred(members)))
    assert sparse.load(tmp_path / "download.tsv.g.tar.bz2").toarray().tolist() == [[0, 1], [0, 0]]


def test_one_of_several_members_must_be_named(tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped({"d/train.csv": text(X), "d/x.npy": samples.npy(-X)}))

    with pytest.raises(InvalidInput, match=r"'d/train.csv', 'd/x.npy'.*a\.zip:NAME"):
        dense.load(tmp_path / "a.zip")
    with pytest.raises(InvalidInput, match=r"no single 'test\.csv'"):
        dense.load(tmp_path / "a.zip:test.csv")
    assert np.array_equal(dense.load(tmp_path / "a.zip:d/train.csv"), X)
    assert np.array_equal(dense.load(tmp_path / "*.zip:x.npy"), -X)


@pytest.mark.parametrize("ending", [".bz2", ".xz", ".zst"])
def test_what_cannot_be_compressed_is_refused(tmp_path, ending):
    with pytest.raises(InvalidInput, match="is not read as a recording"):
        spikes.sort(packed(tmp_path, "a.bin", bytes(4000), ending), channels=1, rate=30_000)
    with pytest.raises(InvalidInput, match="Decompress it first"):
        dense.load(packed(tmp_path, "a.mat", samples.mat({"x": X}), ending))
    with pytest.raises(InvalidInput, match="Cannot tell the format"):
        dense.save(tmp_path / f"x.npy{ending}", X)
