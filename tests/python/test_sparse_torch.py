"""PyTorch's COO tensors, and gradients against those of the same product on dense tensors."""

import itertools

import numpy as np
import pytest

import anysize
from anysize.sparse import Matrix, Product, count, galerkin, multiply
from sparse_support import random_csr

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore:Sparse (CS. tensor support|invariant checks)")

LAYOUTS = {"csr": torch.sparse_csr, "csc": torch.sparse_csc, "coo": torch.sparse_coo}
FLIPS = list(itertools.product([False, True], repeat=2))


def tensor(shape, layout, device, dtype=np.float64, seed=0):
    density = 1 if layout == "dense" else 0.25
    x = torch.tensor(random_csr(*shape, density, dtype, seed).toarray(), device=device)
    return x if layout == "dense" else x.to_sparse(layout=LAYOUTS[layout])


def twin(x):
    return x.detach().to_dense().clone().requires_grad_()


def loss(c):
    c = c.to_dense()
    weights = torch.arange(c.numel(), device=c.device).reshape(c.shape).double().sin()
    return (c * weights * (1 + 2j)).real.sum() + (c.abs() ** 2).sum()


def stored(x):
    # On a GPU, PyTorch adds the gradients of a tensor that is used twice without coalescing them.
    return (x.coalesce() if x.layout == torch.sparse_coo else x)._nnz()


def assert_gradient(x, dense):
    assert (x.grad.layout, x.grad.dtype, x.grad.device) == (x.layout, x.dtype, x.device)
    torch.testing.assert_close(x.grad.to_dense(), dense.grad * (dense != 0))
    assert x.layout == torch.strided or stored(x.grad) == (dense != 0).sum()


def test_coo_in_gives_coo_out(device):
    indices = torch.tensor([[2, 0, 2, 1, 2], [1, 2, 1, 0, 3]], device=device)
    a = torch.sparse_coo_tensor(indices, torch.arange(1, 6, device=device), (4, 4))
    b = tensor((4, 4), "csr", device)

    c = multiply(a, b, transpose_a=True)

    assert (c.layout, c.device, c.is_coalesced()) == (torch.sparse_coo, a.device, True)
    torch.testing.assert_close(c.to_dense(), a.to_dense().double().T @ b.to_dense())
    assert multiply(b, a).layout == torch.sparse_csr
    assert multiply(torch.zeros(3, 0, device=device).to_sparse(), transpose_b=True).shape == (3, 3)


@pytest.mark.parametrize(("axis", "wrong"), [(0, 12_345), (1, 12_345), (0, -1)])
def test_a_coordinate_out_of_range(device, axis, wrong):
    a = tensor((6, 6), "coo", device)
    a._indices()[axis, 1] = wrong
    with pytest.raises(anysize.InvalidInput, match=f"{wrong} is out of range"):
        multiply(a)


@pytest.mark.parametrize(("flip_a", "flip_b"), FLIPS)
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("csr", "csr"),
        ("coo", "coo"),
        ("csr", "coo"),
        ("dense", "csr"),
        ("csr", "dense"),
        ("coo", "dense"),
    ],
)
@pytest.mark.parametrize(
    "types", [("f8", "f8"), ("c16", "c16"), ("f8", "c16"), ("f4", "f8")], ids="-".join
)
def test_gradients(device, left, right, flip_a, flip_b, types):
    a = tensor((7, 9) if flip_a else (9, 7), left, device, np.dtype(types[0]), 1).requires_grad_()
    b = tensor((8, 7) if flip_b else (7, 8), right, device, np.dtype(types[1]), 2).requires_grad_()
    x, y = twin(a), twin(b)

    loss(multiply(a, b, transpose_a=flip_a, transpose_b=flip_b)).backward()

    loss((x.T if flip_a else x).to(y.dtype) @ (y.T if flip_b else y)).backward()
    assert_gradient(a, x)
    assert_gradient(b, y)


@pytest.mark.parametrize("flip", [False, True])
def test_gradients_of_a_product_with_a_vector(device, flip):
    a = tensor((9, 9), "csr", device).requires_grad_()
    v = tensor((9, 1), "dense", device)[:, 0].requires_grad_()
    x, y = twin(a), twin(v)

    loss(multiply(a, v, transpose_a=flip)).backward()

    loss((x.T if flip else x) @ y).backward()
    assert_gradient(a, x)
    assert_gradient(v, y)


@pytest.mark.parametrize("layout", ["csr", "coo"])
@pytest.mark.parametrize("rule", ["mask", "complement", "top_k", "threshold"])
def test_only_kept_entries_pass_gradients_back(device, layout, rule):
    a, mask = tensor((12, 12), layout, device).requires_grad_(), tensor((12, 12), "csc", device)
    how = {
        "mask": {"mask": mask},
        "complement": {"mask": mask, "complement": True},
        "top_k": {"top_k": 2},
        "threshold": {"threshold": 0.2},
    }[rule]
    x = twin(a)

    c = multiply(a, **how)
    loss(c).backward()

    loss((x @ x) * (c.detach().to_dense() != 0)).backward()
    assert_gradient(a, x)
    assert count(a, **how) == c._nnz()


def test_gradients_reach_the_values_that_built_a_tensor(device):
    indices = torch.tensor([[2, 0, 2, 1], [1, 2, 1, 0]], device=device)
    b = random_csr(3, 5, 0.6)

    def product(values):
        return multiply(torch.sparse_coo_tensor(indices, values, (3, 3)), b).values()

    values = torch.arange(1.0, 5, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(product, values, nondet_tol=1e-12)


def test_gradients_pass_through_a_transposed_view(device):
    a, b = tensor((7, 9), "csr", device).requires_grad_(), tensor((7, 8), "csc", device, seed=1)
    x = twin(a)

    loss(multiply(a.t(), b)).backward()

    loss(x.T @ b.to_dense()).backward()
    assert_gradient(a, x)


def test_gradients_of_a_triple_product(device):
    a = tensor((10, 10), "csr", device).requires_grad_()
    p = tensor((10, 4), "coo", device, seed=1).requires_grad_()
    x, y = twin(a), twin(p)

    loss(galerkin(None, a, p)).backward()

    loss(y.T @ x @ y).backward()
    assert_gradient(a, x)
    assert_gradient(p, y)


def test_what_cannot_give_a_gradient_says_so(tmp_path):
    a = tensor((6, 6), "csr", "cpu").requires_grad_()
    for how in {"semiring": "min-plus"}, {"result": "host"}, {"out": tmp_path / "c.npz"}:
        with pytest.raises(anysize.InvalidInput, match="detach"):
            multiply(a, **how)
        with torch.no_grad():
            multiply(a, **how)
    with pytest.raises(anysize.InvalidInput, match="detach"):
        Product(a)
    with pytest.raises(anysize.InvalidInput, match="CSC leaf"):
        multiply(tensor((6, 6), "csc", "cpu").requires_grad_())
    assert anysize.plan(multiply, a).counts["a_entries"] == a._nnz()


@pytest.mark.parametrize("uses", ["-ap", "pap", "-pp", "ppa"])
def test_galerkin_with_a_repeated_csr_tensor(device, uses):
    given = {name: tensor((9, 9), "csr", device, seed=i) for i, name in enumerate("ap")}
    twins = {name: twin(x.requires_grad_()) for name, x in given.items()}
    r, a, p = map(twins.get, uses)

    loss(galerkin(*map(given.get, uses))).backward()

    loss((p.T if r is None else r) @ a @ p).backward()
    for name in set(uses) - {"-"}:
        assert_gradient(given[name], twins[name])


@pytest.mark.parametrize(("first", "others"), [("coo", "csr"), ("csr", "coo")])
def test_the_first_tensor_gives_galerkin_its_layout(device, first, others):
    r, a = tensor((6, 6), first, device), tensor((6, 6), others, device)
    assert galerkin(r, a, a).layout == galerkin(None, a, r).layout == r.layout
    assert galerkin(r.requires_grad_(), a, a).layout == r.layout


def test_a_matrix_refuses_a_factor_that_requires_a_gradient():
    a, factor = Matrix(random_csr(4, 4, 0.5)), torch.tensor(2.0, requires_grad=True)
    for work in lambda: a * factor, lambda: a / factor:
        with pytest.raises(anysize.InvalidInput, match="requires a gradient"):
            work()
