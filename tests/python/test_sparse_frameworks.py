"""CuPy's and PyTorch's matrices come back as the same kind, on the same device."""

import gc

import numpy as np
import pytest
import scipy.sparse as sp

import anysize
from anysize.sparse import Product, count, galerkin, multiply, save
from sparse_model import (
    SEMIRINGS,
    SIZE_CLASSES,
    assert_equal,
    integer_csr,
    model,
    refilled,
    with_rows_of,
)
from sparse_support import arrow, assert_same, assert_within_budget, random_csr, reference

pytestmark = pytest.mark.filterwarnings("ignore:Sparse (CS. tensor support|invariant checks)")

A, B = random_csr(60, 80, 0.1, seed=1), random_csr(80, 50, 0.1, seed=2)


class CuPy:
    def __init__(self):
        self.sparse = pytest.importorskip("cupyx.scipy.sparse")
        self.cupy = pytest.importorskip("cupy")

    def put(self, matrix):
        return getattr(self.sparse, f"{matrix.format}_matrix")(matrix)

    def get(self, matrix):
        assert type(matrix) is self.sparse.csr_matrix
        return matrix.get()

    def columns(self, matrix):
        return matrix.indices

    def values(self, matrix):
        return matrix.data


class Torch:
    def __init__(self, device):
        self.torch, self.device = pytest.importorskip("torch"), device

    def put(self, matrix):
        arrays = (matrix.indptr, matrix.indices, matrix.data)
        tensors = [self.torch.tensor(array, device=self.device) for array in arrays]
        make = getattr(self.torch, f"sparse_{matrix.format}_tensor")
        return make(*tensors, matrix.shape, device=self.device, check_invariants=False)

    def get(self, tensor):
        assert (tensor.layout, tensor.device.type) == (self.torch.sparse_csr, self.device)
        parts = (tensor.values(), tensor.col_indices(), tensor.crow_indices())
        return sp.csr_array(tuple(part.cpu().numpy() for part in parts), tuple(tensor.shape))

    def columns(self, tensor):
        return tensor.col_indices()

    def values(self, tensor):
        return tensor.values()


ON_GPU = [pytest.param(name, marks=pytest.mark.gpu) for name in ("cupy", "torch-cuda")]


@pytest.fixture(params=[*ON_GPU, "torch-cpu"])
def kind(request):
    return CuPy() if request.param == "cupy" else Torch(request.param.removeprefix("torch-"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64, np.complex128])
@pytest.mark.parametrize("layout", ["csr", "csc"])
def test_products(kind, layout, dtype):
    a, b = random_csr(60, 80, 0.1, dtype, 1), random_csr(80, 50, 0.1, dtype, 2)
    left = kind.put(a.asformat(layout))

    c = multiply(left, kind.put(b))
    gram = multiply(left, transpose_a=True)
    anysize.release_memory()
    gc.collect()

    assert kind.get(c).dtype == dtype
    assert_same(kind.get(c), reference(a, b))
    assert_same(kind.get(gram), reference(a.T, a))
    assert_within_budget(anysize.last_run())


def test_conjugates_and_booleans(kind):
    z, mask = random_csr(30, 30, 0.2, np.complex128), random_csr(30, 30, 0.2) > 0
    c = multiply(kind.put(z).conj(), kind.put(mask))
    assert_same(kind.get(c), reference(z.conj(), mask))


@pytest.mark.parametrize("shape", [(0, 4), (4, 0), (4, 4)])
def test_no_entries(kind, shape):
    c = multiply(kind.put(sp.csr_array(shape)), transpose_b=True)
    assert_same(kind.get(c), sp.csr_array((shape[0], shape[0])))


def test_a_result_is_an_operand_beside_scipy(kind):
    c = multiply(multiply(kind.put(A), B), transpose_b=True, validate=False)
    product = reference(A, B)
    assert_same(kind.get(c), reference(product, product.T))


def test_to_the_host_and_to_a_file(kind, tmp_path):
    a, b, expected = kind.put(A), kind.put(B), reference(A, B)

    assert_same(multiply(a, b, result="host"), expected)
    assert_same(sp.load_npz(multiply(a, b, out=tmp_path / "c.npz")), expected)
    assert anysize.plan(multiply, a, b).counts["entries_at_most"] >= expected.nnz


@pytest.mark.parametrize("semiring", SEMIRINGS)
@pytest.mark.parametrize("place", ["host", "csr", "csc"])
def test_rules(kind, semiring, place):
    a, b = integer_csr(60, 80, 0.2, special=0.01), integer_csr(80, 50, 0.2, seed=1)
    mask = integer_csr(60, 50, 0.4, np.float32, 2)
    given = mask if place == "host" else kind.put(mask.asformat(place))
    for filters in {}, {"complement": True, "threshold": 1, "top_k": 6}:
        how = {"semiring": semiring, **filters}
        expected = model(a, b, mask=mask, **how)

        assert_equal(kind.get(multiply(kind.put(a), kind.put(b), mask=given, **how)), expected)
        assert_equal(multiply(a, b, mask=given, **how), expected)
        assert count(kind.put(a), kind.put(b), mask=given, **how) == expected.nnz


def test_rules_and_new_values_in_rows_of_every_size_class(kind):
    a, b = with_rows_of(SIZE_CLASSES)
    left, right = kind.put(a), kind.put(b)
    full = model(a, b)

    assert_equal(kind.get(multiply(left, right, reproducible=True)), full)
    assert_equal(kind.get(multiply(left, right, mask=kind.put(full))), full)
    assert_equal(kind.get(multiply(left, right, top_k=10)), model(a, b, top_k=10))
    assert_equal(kind.get(Product(kind.put(refilled(a, 9)), right)(left)), full)


def test_new_values(kind):
    a, b = integer_csr(60, 80, 0.2), integer_csr(50, 80, 0.2, seed=1)
    new_a, new_b, left = refilled(a, 2), refilled(b, 3), kind.put(a)
    product = Product(left, kind.put(b), transpose_b=True)

    results = [product(), product(kind.put(new_a)), product(b=kind.values(kind.put(new_b)))]
    results += [product(kind.put(a), kind.values(kind.put(b)))]
    kind.columns(left)[3] += 1
    with pytest.raises(anysize.InvalidInput, match="other places"):
        product(left)
    del product
    anysize.release_memory()

    for c, (x, y) in zip(results, [(a, b), (new_a, b), (new_a, new_b), (a, b)], strict=True):
        assert_equal(kind.get(c), model(x, y.T))


def test_triple_products(kind):
    a, p = integer_csr(60, 60, 0.1), integer_csr(60, 20, 0.1, seed=1)
    expected = model(p.T, model(a, p))

    assert_equal(kind.get(galerkin(None, kind.put(a), kind.put(p))), expected)
    assert_equal(kind.get(galerkin(kind.put(p.T.tocsr()), a, p)), expected)
    assert_equal(galerkin(None, kind.put(a), p, result="host"), expected)


def test_a_column_out_of_range(kind):
    a = kind.put(A)
    kind.columns(a)[3] = 12_345
    with pytest.raises(anysize.InvalidInput, match="12345"):
        multiply(a, B)


@pytest.mark.parametrize("kind", ON_GPU, indirect=True)
def test_a_gpu_result_counts_towards_the_budget(kind):
    a, expected = kind.put(arrow(1000)), reference(arrow(1000), arrow(1000))
    with pytest.raises(anysize.DoesNotFit) as refusal:
        multiply(a, memory="4MiB")

    assert_same(multiply(a, memory="4MiB", result="host"), expected)
    assert_same(kind.get(multiply(a, memory=refusal.value.minimum_bytes)), expected)


@pytest.mark.gpu
def test_cupy_refuses_what_32_bits_cannot_hold(tmp_path):
    kind = CuPy()
    with pytest.raises(anysize.InvalidInput, match="32-bit"):
        multiply(kind.put(arrow(46_500)))
    with pytest.raises(anysize.InvalidInput, match="tocsr"):
        multiply(kind.put(A.tocoo()), B)
    with pytest.raises(anysize.InvalidInput, match="GPU"):
        save(tmp_path / "a.npz", kind.put(A))


@pytest.mark.gpu
def test_waits_for_the_callers_stream():
    kind = Torch("cuda")
    a, b = kind.put(A), kind.put(B)
    kind.torch.cuda.synchronize()
    with kind.torch.cuda.stream(kind.torch.cuda.Stream()):
        kind.torch.cuda._sleep(200_000_000)
        a.values().mul_(2)
        c = kind.get(multiply(a, b))
    assert_same(c, reference(2 * A, B))


def test_tensors_that_cannot_be_used():
    torch = pytest.importorskip("torch")
    for tensor, cause in [
        (torch.eye(3), "to_sparse_csr"),
        (torch.eye(3).to_sparse(1), "dense dimension"),
        (torch.eye(4).to_sparse_bsr(2), "to_sparse_csr"),
        (torch.ones(2, 3, 3).to_sparse_csr(), "two dimensions"),
    ]:
        with pytest.raises(anysize.InvalidInput, match=cause):
            multiply(tensor)
