"""The toolkit against SciPy and dense NumPy, whole and split."""

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import anysize
from anysize import sparse
from sparse_support import arrow, assert_same, assert_within_budget, random_csr

TYPES = [np.float32, np.float64, np.complex64, np.complex128]
# Rows at the edges of every number of lanes, and past the smallest tile.
extents = st.sampled_from([0, 1, 2, 3, 7, 8, 9, 31, 32, 33, 64, 65, 150])
seeds = st.integers(0, 1000)
budgets = st.sampled_from([{}, {"memory": "8KiB"}, {"memory": "12KiB", "like": "gt650m,gtx680"}])
examples = settings(max_examples=60)


def dense(shape, dtype=np.float64, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-1, 1, shape)
    return (x + 1j * rng.uniform(-1, 1, shape) if np.dtype(dtype).kind == "c" else x).astype(dtype)


def disordered(a):
    """The same matrix with 64-bit indices, and each row backwards and then forwards, halved."""
    rows = [np.arange(begin, end) for begin, end in zip(a.indptr, a.indptr[1:], strict=False)]
    order = np.concatenate([np.arange(0), *(np.r_[row[::-1], row] for row in rows)])
    result = a.copy()
    result.indptr, result.indices = 2 * a.indptr.astype(np.int64), a.indices[order].astype(np.int64)
    result.data = a.data[order] / 2
    return result


@st.composite
def operands(draw, device, shape=None):
    """A matrix in order, and the same as an operand in some other form."""
    shape = shape or (draw(extents), draw(extents))
    density, dtype = draw(st.sampled_from([0, 0.05, 0.5, 1])), draw(st.sampled_from(TYPES))
    a = random_csr(*shape, density, dtype, draw(seeds))
    forms = [sp.csr_array, sp.csc_array, sp.coo_array, disordered]
    return a, draw(st.sampled_from([*forms, lambda a: sparse.Matrix(a, device=device)]))(a)


def checked(function, *arguments, **keywords):
    """Its result in host memory, having stayed within its plan."""
    plan = anysize.plan(function, *arguments, **keywords)
    result = function(*arguments, **keywords)
    assert_within_budget(anysize.last_run())
    # Under a tight budget, a result that is smaller than its bound may find room on the GPU.
    assert "memory" in keywords or anysize.last_run().peak_bytes <= plan.planned_bytes
    return result.to_scipy() if isinstance(result, sparse.Matrix) else result


def assert_close(found, expected):
    found = np.asarray(found)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    tolerance = 1e-4 if found.dtype in (np.float32, np.complex64) else 1e-12
    np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance)


def assert_on_pattern(c, stored, values):
    assert (c.format, c.shape, c.indptr.dtype) == ("csr", stored.shape, c.indices.dtype)
    assert np.array_equal(np.diff(c.indptr), stored.sum(1))
    assert np.array_equal(c.indices, np.nonzero(stored)[1])
    assert_close(c.data, values[stored])


@examples
@given(data=st.data(), width=st.none() | extents, flags=st.tuples(*[st.booleans()] * 4))
def test_products_with_dense_operands(device, data, width, flags):
    dense_first, transpose_a, transpose_x, by_columns = flags
    a, operand = data.draw(operands(device))
    a = (a.T if transpose_a else a).toarray()
    shape = (a.shape[not dense_first],) + (() if width is None else (width,))
    x = dense(shape[:: -1 if dense_first else 1], data.draw(st.sampled_from(TYPES)))
    given_x = np.asarray(x.T if transpose_x else x, order="F" if by_columns else "C")
    pairs = [(operand, transpose_a), (given_x, transpose_x)][:: -1 if dense_first else 1]
    (left, flip_a), (right, flip_b) = pairs
    keywords = {"device": device, "transpose_a": flip_a, "transpose_b": flip_b}
    found = checked(sparse.multiply, left, right, **keywords, **data.draw(budgets))
    assert_close(found, x @ a if dense_first else a @ x)


@examples
@given(data=st.data(), inner=extents, dtype=st.sampled_from(TYPES), budget=budgets)
def test_sampled(device, data, inner, dtype, budget):
    a, operand = data.draw(operands(device))
    x, y = dense((a.shape[0], inner), dtype), dense((inner, a.shape[1]), np.float32, 1)
    found = checked(sparse.sampled, operand, x, y, device=device, **budget)
    assert_on_pattern(found, a.toarray() != 0, x @ y)


@examples
@given(data=st.data(), budget=budgets)
def test_transpose(device, data, budget):
    a, operand = data.draw(operands(device))
    assert_same(checked(sparse.transpose, operand, device=device, **budget), a.T.tocsr())


@examples
@given(data=st.data(), alpha=st.sampled_from([1, 0, -2.5, 1 + 2j]), budget=budgets)
def test_add_and_multiply_elementwise(device, data, alpha, budget):
    a, left = data.draw(operands(device))
    b, right = data.draw(operands(device, a.shape))
    dtype = np.result_type(a.dtype, b.dtype)
    a, b = a.toarray().astype(dtype), b.toarray().astype(dtype)
    found = checked(sparse.add, left, right, alpha=alpha, beta=-1, device=device, **budget)
    assert_on_pattern(found, (a != 0) | (b != 0), alpha * a - b)
    found = checked(sparse.multiply_elementwise, left, right, device=device, **budget)
    assert_on_pattern(found, (a != 0) & (b != 0), a * b)


@examples
@given(data=st.data(), axis=st.sampled_from([None, 0, 1, -1, -2]), budget=budgets)
@pytest.mark.parametrize("name", ["sum", "max", "min"])
def test_reductions(device, name, data, axis, budget):
    a, operand = data.draw(operands(device))
    try:
        expected = getattr(a.toarray(), name)(axis)
    except ValueError:
        with pytest.raises(anysize.InvalidInput, match=f"no {name}imum"):
            getattr(sparse, name)(operand, axis, device=device)
    else:
        found = checked(getattr(sparse, name), operand, axis, device=device, **budget)
        assert_close(found, expected)


@examples
@given(
    shape=st.tuples(extents, extents),
    count=st.integers(0, 3000),
    dtype=st.sampled_from([*TYPES, np.int16]),
    as_arrays=st.booleans(),
    budget=budgets,
)
def test_from_coo(device, shape, count, dtype, as_arrays, budget):
    rng = np.random.default_rng(count)
    count *= 0 not in shape
    rows, cols = rng.integers(max(shape[0], 1), size=count), rng.integers(shape[1] or 1, size=count)
    lists = rows, cols.astype(np.int32), rng.integers(1, 9, 2 * count).astype(dtype)[::2]
    expected = sp.coo_array((lists[2], lists[:2]), shape).tocsr()
    if as_arrays:
        lists = [anysize.dense.Array(x, device=device) for x in lists]
    found = checked(sparse.from_coo, *lists, shape, device=device, **budget)
    assert found.dtype == (np.float64 if dtype == np.int16 else dtype)
    assert_same(found, expected)


ARROW = arrow(3000)
X = dense((3000, 5))
CALLS = {
    "product": (sparse.multiply, ARROW, X),
    "sampled": (sparse.sampled, ARROW, X, X.T),
    "add": (sparse.add, ARROW, random_csr(3000, 3000, 0.001)),
    "elementwise": (sparse.multiply_elementwise, ARROW, ARROW[::-1]),
    "rows": (sparse.sum, ARROW, 1),
    "whole": (sparse.min, -ARROW),
}


@pytest.mark.parametrize("name", CALLS)
def test_the_smallest_budget_cuts_long_rows(device, name, tmp_path):
    with pytest.raises(anysize.DoesNotFit) as refusal:
        checked(*CALLS[name], device=device, memory=0)
    least = refusal.value.minimum_bytes
    assert least <= 8192
    whole = checked(*CALLS[name], device=device)
    split = checked(
        *CALLS[name], device=device, memory=least, host_memory="64KiB", scratch=tmp_path
    )
    assert anysize.last_run().tiles > 10
    (assert_same if sp.issparse(whole) else assert_close)(split, whole)


@pytest.mark.parametrize("name", CALLS)
def test_plans_for_a_card_that_is_not_here(name):
    plan = anysize.plan(*CALLS[name], device="cuda", like="gt650m", memory="16KiB")
    assert plan.device == "cuda:0"
    assert 0 < plan.planned_bytes <= 16384


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("held", [False, True])
def test_nan_and_infinity_propagate_as_in_scipy(device, held):
    nan, inf = np.nan, np.inf
    a = sp.csr_array([[nan, 0, 1], [0, inf, 0], [-1, -inf, -2], [0, 0, 0]])
    b = sp.csr_array([[0, 2.0, inf], [0, -inf, 0], [3, 0, 0], [nan, 0, 0]])
    x = np.array([1, 0, inf])
    ours = sparse.Matrix(a, device=device) if held else a
    on = {"device": device}
    assert_close(sparse.multiply(ours, x, out=np.full(4, nan), **on), a @ x)
    assert_close(checked(sparse.add, ours, b, **on).toarray(), (a + b).toarray())
    assert_close(checked(sparse.multiply_elementwise, ours, b, **on).toarray(), (a * b).toarray())
    for name in "sum", "max", "min":
        for axis in None, 0, 1:
            expected = getattr(a, name)(axis=axis)
            expected = expected.toarray().ravel() if sp.issparse(expected) else expected
            assert_close(getattr(sparse, name)(ours, axis, **on), expected)


def test_out_may_be_strided_but_not_an_operand(device):
    a, x = random_csr(50, 50, 0.2), dense((50, 4))
    out = np.zeros((100, 4))
    view = out[::-2]
    assert sparse.multiply(a, x, out=view, device=device) is view
    assert_close(view, a @ x)
    assert not out[::2].any()
    with pytest.raises(anysize.InvalidInput, match="overlaps"):
        sparse.multiply(a, x, out=x, device=device)


def corrupt():
    a = random_csr(5, 5, 0.5)
    a.indices[3] = 7
    return a


A = random_csr(5, 4, 0.5)
BAD = {
    "4 columns meet 5 rows": lambda: sparse.multiply(A, np.ones(5)),
    "4 columns meet 5": lambda: sparse.multiply(np.ones((2, 4)), A),
    "a vector or a matrix": lambda: sparse.multiply(A, np.ones((4, 2, 2))),
    "out is float32": lambda: sparse.multiply(A, np.ones(4), out=np.ones(5, np.float32)),
    "out must be an array": lambda: sparse.multiply(A, np.ones(4), out="c.npz"),
    "two sparse operands": lambda: sparse.multiply(A, np.ones(4), top_k=1),
    "column index 7": lambda: sparse.multiply(corrupt(), np.ones(5)),
    "index 7, which is out of range": lambda: sparse.Matrix(corrupt()),
    "A is 5 x 4 and B is 4 x 5": lambda: sparse.add(A, A.T),
    "alpha is 'x'": lambda: sparse.add(A, A, alpha="x"),
    r"needs \(5, k\) and \(k, 4\)": lambda: sparse.sampled(A, np.ones((5, 2)), np.ones((4, 2))),
    "axis is 2": lambda: sparse.sum(A, 2),
    "row index 3": lambda: sparse.from_coo([3], [0], [1.0], (3, 3)),
    "column index -1": lambda: sparse.from_coo([0], [-1], [1.0], (3, 3)),
    "of one length": lambda: sparse.from_coo([0, 1], [0], [1.0], (3, 3)),
    "Give integers": lambda: sparse.from_coo([0.5], [0], [1.0], (3, 3)),
    "two dimensions": lambda: sparse.from_coo([0], [0], [1.0], (3,)),
}


@pytest.mark.parametrize("words", BAD)
def test_bad_input_is_named(words):
    with pytest.raises(anysize.InvalidInput, match=words):
        BAD[words]()


def test_an_unsorted_matrix_with_wide_indices_keeps_to_its_plan(device):
    a = sp.random_array((300, 300), density=0.1, format="csr", rng=0)
    parts = a.data[::-1].copy(), a.indices[::-1].astype("i8"), (a.nnz - a.indptr[::-1]).astype("i8")
    backwards, x = sp.csr_array(parts, shape=a.shape), np.ones(300)
    for memory in range(100_000, 160_000, 20_000):
        how = {"memory": memory, "device": device}
        plan = anysize.plan(sparse.multiply, backwards, x, **how)
        np.testing.assert_allclose(sparse.multiply(backwards, x, **how), (a @ x)[::-1])
        assert anysize.last_run().peak_bytes <= plan.planned_bytes
