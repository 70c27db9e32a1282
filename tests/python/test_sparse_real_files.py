"""Matrices made by others, against SciPy."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

import anysize
from anysize.sparse import load, multiply
from sparse_support import assert_same, assert_within_budget, reference, smallest_budget

# The entries of A·A, or of A·Aᵀ where A is rectangular.
PRODUCT_ENTRIES = {
    "bcsstk13.mtx.gz": 396_773,
    "rajat01.mtx.gz": 4_686_910,
    "lp_e226.mtx": 5_423,
    "young1c.mtx": 10_357,
    "mhd1280b.mtx.gz": 41_546,
    "plskz362.mtx": 5_786,
    "gko_text_2d.mtx.gz": 39_363_076,
}


@pytest.fixture(scope="module", params=PRODUCT_ENTRIES)
def sample(request, real_data):
    path = real_data / "sparse" / request.param
    a = sp.csr_array(scipy.io.mmread(path))
    transpose = a.shape[0] != a.shape[1]
    return path, a, transpose, reference(a, a.T if transpose else a)


def test_every_file_is_covered(real_data):
    assert {path.name for path in (real_data / "sparse").glob("*.mtx*")} == set(PRODUCT_ENTRIES)


@pytest.mark.parametrize("name", PRODUCT_ENTRIES)
def test_loads_as_in_scipy(real_data, name):
    path = real_data / "sparse" / name
    assert_same(load(path), sp.csr_array(scipy.io.mmread(path)))


def test_unsplit_from_file_to_file(sample, device, cli, tmp_path):
    path, _, transpose, expected = sample
    flags = ["--device", device, "--json", *["--transpose-b"] * transpose]

    done = cli("sparse", "multiply", path, "-o", tmp_path / "c.npz", *flags)

    assert done.json["counts"]["entries"] == PRODUCT_ENTRIES[path.name]
    assert_same(sp.load_npz(tmp_path / "c.npz"), expected)


def test_under_a_tight_budget(sample, device):
    path, a, transpose, expected = sample
    how = {"transpose_b": transpose, "device": device}
    budget = max(smallest_budget(a, **how), expected.data.nbytes // 16)

    assert_same(multiply(path, **how, memory=budget), expected)
    assert_within_budget(anysize.last_run(), budget)
    assert anysize.last_run().tiles >= expected.data.nbytes / budget


@pytest.mark.parametrize("count", [1, 2, 3, 5])
def test_on_logical_devices(sample, device, count):
    _, a, transpose, expected = sample

    c = multiply(a, transpose_b=transpose, device=device, like=["p5000"] * count)

    assert_same(c, expected)
    assert_within_budget(anysize.last_run())
    assert anysize.last_run().devices in ([count] if c.nnz > 1e6 else np.arange(1, count + 1))
