"""Wrong arguments and corrupt matrices give InvalidInput, never a crash."""

import numpy as np
import pytest
import scipy.sparse as sp

import anysize
from anysize.sparse import multiply, save
from sparse_support import random_csr

A = random_csr(12, 12, 0.3)


@pytest.mark.parametrize("wrong", [-1, 12_345, 2**31 - 1])
@pytest.mark.parametrize(
    ("layout", "array"),
    [
        *((layout, array) for layout in ("csr", "csc", "bsr") for array in ("indices", "indptr")),
        ("coo", "row"),
        ("coo", "col"),
    ],
)
def test_corrupt_indices(device, layout, array, wrong, tmp_path):
    a = A.asformat(layout, copy=True)
    getattr(a, array)[2] = wrong

    for operands in (a, A), (A, a):
        with pytest.raises(anysize.InvalidInput, match=r"\d"):
            multiply(*operands, device=device)
    with pytest.raises(anysize.InvalidInput):
        anysize.plan(multiply, a, device=device)
    with pytest.raises(anysize.InvalidInput):
        save(tmp_path / "a.npz", a)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("columns", [[99], [2**70], ["one"], [1, 2]])
def test_corrupt_lists(columns):
    a = sp.lil_array((3, 3))
    a.rows[0], a.data[0] = columns, [1.0]
    with pytest.raises(anysize.InvalidInput):
        multiply(a)


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia"])
def test_too_few_values(layout):
    a = A.asformat(layout, copy=True)
    a.data = a.data[:-1]
    with pytest.raises(anysize.InvalidInput):
        multiply(a)


def test_shapes_that_do_not_match(device):
    with pytest.raises(ValueError, match=r"4 x 7.*4 x 7") as error:
        multiply(random_csr(4, 7, 0.5), device=device)
    assert isinstance(error.value, anysize.Error)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"b": np.eye(12).tolist()}, "list"),
        ({"b": sp.coo_array(np.ones(12))}, "two dimensions"),
        ({"b": A.astype(np.longdouble)}, "float64"),
        ({"b": "absent.npz"}, "absent.npz"),
        ({"b": "absent.mtx"}, "absent.mtx"),
        ({"b": "a\0.mtx"}, "path"),
        ({"out": np.zeros((12, 12))}, "SciPy CSR"),
        ({"out": sp.csr_array((12, 11))}, "shape"),
        ({"out": "c.txt", "b": "absent.mtx"}, "c.txt"),
        ({"out": "absent/c.npz", "b": "absent.mtx"}, "c.npz"),
        ({"result": "moon"}, "moon"),
        ({"device": "tpu"}, "tpu"),
        ({"device": "cuda:99"}, "99|GPU|CUDA"),
        ({"device": 0}, "device"),
        ({"memory": "plenty"}, "plenty"),
        ({"memory": -1}, "-1"),
        ({"memory": 2**70}, str(2**70)),
        ({"host_memory": 1.5}, "host_memory"),
        ({"scratch": 7}, "scratch"),
        ({"like": "voodoo2"}, "p5000"),
        ({"like": [1]}, "like"),
        ({"progress": True}, "progress"),
    ],
)
def test_bad_keywords(keywords, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(anysize.InvalidInput, match=cause):
        multiply(A, **keywords)


@pytest.mark.parametrize("ending", [".npz", ".mtx", ".mtx.gz", ".smat", ".svm"])
def test_a_missing_file_is_worded_alike_in_every_format(ending, tmp_path):
    path = tmp_path / f"absent{ending}"
    with pytest.raises(anysize.InvalidInput) as raised:
        multiply(path, A)
    assert f"Cannot read '{path}': No such file or directory." in str(raised.value)


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="memroy"):
        multiply(A, memroy="1GiB")


def test_plan_never_calls_what_it_cannot_plan():
    with pytest.raises(anysize.InvalidInput, match="planned"):
        anysize.plan(pytest.fail)
