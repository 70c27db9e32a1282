"""The same result under every split, within the memory that was promised."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import anysize
from anysize.sparse import load, multiply, save
from sparse_support import (
    arrow,
    assert_same,
    assert_within_budget,
    random_csr,
    reference,
    smallest_budget,
)

CARDS = ["quadro4000", "gt650m", "gtx680", "p5000", "rtx2070", "rtx3060-laptop", "h100"]
lengths = st.integers(0, 4) | st.integers(0, 300)


@st.composite
def operands(draw, rows, cols):
    """A matrix as stored, whether to transpose it, and the matrix as multiplied."""
    dtype = draw(st.sampled_from([np.float32, np.float64, np.complex64, np.complex128]))
    density = draw(st.sampled_from([0.05, 0.3, 0.005, 1, 0]))
    matrix = random_csr(rows, cols, density, dtype, draw(st.integers(0, 99)))
    transpose = draw(st.booleans())
    stored = (matrix.T if transpose else matrix).asformat(
        draw(st.sampled_from(["csr", "csc"])), True
    )
    index = draw(st.sampled_from([np.int32, np.int64]))
    stored.indptr, stored.indices = stored.indptr.astype(index), stored.indices.astype(index)
    return stored, transpose, matrix


@settings(max_examples=120)
@given(
    data=st.data(),
    shape=st.tuples(lengths, lengths, lengths),
    budget=st.none() | st.integers(0, 24).map(lambda power: 2**power),
    like=st.lists(st.sampled_from(CARDS), max_size=3),
)
def test_any_product_under_any_budget(device, data, shape, budget, like):
    a, transpose_a, left = data.draw(operands(*shape[:2]))
    b, transpose_b, right = data.draw(operands(*shape[1:]))
    how = {"transpose_a": transpose_a, "transpose_b": transpose_b, "device": device, "like": like}
    try:
        plan = anysize.plan(multiply, a, b, **how, memory=budget)
    except anysize.DoesNotFit as refusal:
        budget = refusal.minimum_bytes
        plan = anysize.plan(multiply, a, b, **how, memory=budget)

    c = multiply(a, b, **how, memory=budget)

    assert_same(c, reference(left, right))
    assert c.dtype == np.result_type(a.dtype, b.dtype)
    assert_within_budget(anysize.last_run(), budget)
    assert plan.counts["entries_at_least"] <= c.nnz <= plan.counts["entries_at_most"]
    assert (
        sum(buffer["bytes"] for buffer in plan.buffers) == plan.planned_bytes <= plan.budget_bytes
    )


@pytest.mark.parametrize("a", [random_csr(400, 400, 0.05), arrow(300)], ids=["random", "arrow"])
def test_the_smallest_budget_works_and_no_smaller(device, a):
    budget = smallest_budget(a, device=device)

    assert_same(multiply(a, device=device, memory=budget), reference(a, a))
    assert_within_budget(anysize.last_run(), budget)
    with pytest.raises(anysize.DoesNotFit, match=str(budget)):
        multiply(a, device=device, memory=budget - 1)


@pytest.mark.parametrize(
    ("dtype", "transpose"), [(np.float64, True), (np.float32, False), (np.float32, True)]
)
def test_a_plan_counts_the_copies_of_values_that_it_does_not_read(device, dtype, transpose):
    a, b = random_csr(1000, 1000, 0.2, dtype), sp.eye(1000, 2, format="csr")
    plan = anysize.plan(multiply, a, b, transpose_a=transpose, device=device)

    multiply(a, b, transpose_a=transpose, device=device)

    assert 8 * a.nnz < anysize.last_run().host_bytes <= plan.host_bytes


@pytest.mark.parametrize("host_memory", ["128KiB", "256KiB"])
@pytest.mark.parametrize("rule", [{}, {"top_k": 3}, {"threshold": 0.97}])
@pytest.mark.parametrize(("rows", "density"), [(1000, 0.03), (8000, 0.0002)])
def test_many_small_arrays_keep_to_the_plan(rows, density, rule, host_memory):
    """What a filter keeps arrives in small pieces, after larger arrays have filled the budget."""
    a = random_csr(rows, rows, density, np.float64)
    how = rule | {"device": "cpu", "memory": "64KiB", "host_memory": host_memory}
    plan = anysize.plan(multiply, a, **how)

    c = multiply(a, **how)

    assert anysize.last_run().host_bytes <= plan.host_bytes
    assert anysize.last_run().disk_bytes <= plan.disk_bytes
    assert_same(c, multiply(a, device="cpu", **rule))


def test_a_result_beyond_the_host_budget_spills(device, tmp_path):
    a = arrow(1500)

    c = multiply(a, device=device, host_memory="8MiB", scratch=tmp_path)

    assert_same(c, reference(a, a))
    assert anysize.last_run().host_bytes <= 8 << 20 < anysize.last_run().disk_bytes
    assert not list(tmp_path.iterdir())


def test_the_smallest_host_budget_covers_reading_too(tmp_path):
    a = random_csr(2, 1_000_000, 0.5)
    path = save(tmp_path / "a.npz", a)
    with pytest.raises(anysize.DoesNotFit, match="host_memory=") as refusal:
        multiply(path, transpose_b=True, device="cpu", host_memory=1)
    budget = refusal.value.minimum_bytes

    assert str(budget) in str(refusal.value)
    assert_same(
        multiply(path, transpose_b=True, device="cpu", host_memory=budget), reference(a, a.T)
    )


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
def test_a_file_beyond_the_host_budget_loads(layout, tmp_path):
    a = random_csr(3000, 2000, 0.2)
    sp.save_npz(tmp_path / "a.npz", a.asformat(layout), compressed=False)
    assert_same(load(tmp_path / "a.npz", host_memory="1MiB", scratch=tmp_path), a)


def test_a_refusal_survives_pickling():
    refusal = pickle.loads(pickle.dumps(anysize.DoesNotFit("Too small.", 42)))
    assert (str(refusal), refusal.minimum_bytes) == ("Too small.", 42)


def test_a_plan_tells_apart_operands_that_share_only_their_pattern(device):
    a = sp.random(300, 300, density=0.1, format="csr", random_state=0)
    a = sp.csr_array((a.data, a.indices.astype("int64"), a.indptr.astype("int64")))
    b = sp.csr_array((2 * a.data, a.indices, a.indptr))
    planned = anysize.plan(anysize.sparse.multiply, a, b, device=device).planned_bytes
    anysize.sparse.multiply(a, b, device=device)
    assert anysize.last_run().peak_bytes <= planned
