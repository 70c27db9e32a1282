"""`dense.Array` itself: where it lives, its views, its conversions, and making new ones."""

import copy
import operator
import pickle
import random

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_array_equal

import anysize
from anysize import dense
from dense_support import assert_close, assert_within, sample


def test_it_lives_in_the_best_place_with_room(device, tmp_path):
    x = np.arange(600_000, dtype="float32")
    assert dense.Array(x, device=device).location == ("host" if device == "cpu" else device)
    assert dense.Array(x, device=device, memory="1MiB").location == "host"
    spilled = dense.Array(x, device=device, memory="1MiB", host_memory="4MiB", scratch=tmp_path)
    result = spilled * 2 + 1
    assert_within(2**20)
    assert (spilled.location, result.location) == ("disk", "disk")
    assert_array_equal(result, x * 2 + 1)
    assert result.sum().item() == np.float32(600_000**2)


def test_a_memory_map_too_large_to_place_stays_where_it_is(device, tmp_path):
    np.save(tmp_path / "x.npy", np.arange(600_000))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    a = dense.Array(mapped, device=device, memory="1MiB", host_memory="4MiB")
    assert np.shares_memory(a.numpy(), mapped)
    assert not a.numpy().flags.writeable
    with pytest.raises(anysize.InvalidInput, match="read-only"):
        a[::2][5] = 1
    assert not np.shares_memory(dense.Array(mapped, device=device).numpy(), mapped)


def test_views_share_the_elements(device):
    x = np.arange(120.0).reshape(4, 5, 6)
    a = dense.Array(x, device=device)
    for view in [
        lambda v: v[1],
        lambda v: v[-1, 2, 3, ...],
        lambda v: v[::-1, None, 1:4, ::-2],
        lambda v: v[..., 4:1:-1],
        lambda v: v[3:1],
        lambda v: v.T[2],
        lambda v: v.transpose(1, -1, 0)[::2],
        lambda v: v.reshape(-1, 3)[5:],
        lambda v: v[:, 1:2].squeeze(),
        lambda v: v.ravel()[::7],
    ]:
        assert_array_equal(view(a).numpy(), view(x), strict=True)
        view(a)[...] += 1
        view(x)[...] += 1
    assert_array_equal(a, x)
    assert_array_equal(a.T.reshape(10, 12), x.T.reshape(10, 12))
    assert_array_equal(np.reshape(a, (10, 12), order="F"), x.reshape(10, 12, order="F"))
    z = a + 2j
    z.imag[0] = 5
    assert_array_equal(z, x + 2j + 3j * (np.arange(4) == 0)[:, None, None])
    assert_array_equal(a.imag, x.imag)


def test_operators(device):
    x, y = np.arange(1, 10).reshape(3, 3), np.array([3, 1, 2])
    names = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift lt ge eq matmul"
    for name in names.split():
        apply = getattr(operator, name)
        a = dense.Array(x, device=device)
        for found, expected in (apply(a, y), apply(x, y)), (apply(y, a), apply(y, x)):
            assert isinstance(found, dense.Array)
            assert_array_equal(found, expected)
    a = same = dense.Array(x, "float32", device=device)
    a /= y
    a @= x
    a **= 2
    assert a is same
    assert_close(a.numpy(), (x / y @ x) ** 2)
    assert_array_equal(abs(-(~dense.Array(y, device=device))), y + 1)


def test_numpy_functions_keep_the_array(device):
    x = sample(np.random.default_rng(0), (4, 5), "float64")
    a = dense.Array(x, device=device)
    for function in (
        np.exp,
        np.sum,
        np.mean,
        np.std,
        np.argmax,
        np.cumsum,
        np.add.reduce,
        scipy.special.psi,
    ):
        assert isinstance(function(a), dense.Array)
        assert_close(function(a).numpy(), function(x), "float64")


def test_conversions(device):
    x = np.array([[1.5, -2], [3, 4]], "float32")
    a = dense.Array(x, device=device)
    x[0, 0] = 0
    assert (a.shape, a.dtype, a.ndim, a.size, len(a)) == ((2, 2), np.float32, 2, 4, 2)
    assert (float(a[0, 0]), int(a[1, 1]), bool(a[0, 1]), f"{a[0, 0]:.2f}") == (1.5, 4, True, "1.50")
    assert [row.tolist() for row in a.astype("int32")] == [[1, -2], [3, 4]]
    assert repr(a[1]) == f"Array([3., 4.], dtype=float32, location={a.location!r})"
    assert "shape=(2000,)" in repr(dense.zeros(2000, device=device))
    assert dense.asarray(a) is a
    for duplicate in a.copy(), copy.deepcopy(a), pickle.loads(pickle.dumps(a)):
        duplicate += 1
        assert_array_equal(duplicate, a.numpy() + 1)
    with pytest.raises(anysize.InvalidInput, match="not one number"):
        bool(a)


def test_dlpack_shares_the_elements(device):
    a = dense.arange(6.0, device=device).reshape(2, 3)
    framework = np if device == "cpu" else pytest.importorskip("cupy")
    shared = framework.from_dlpack(a.T)
    a += 1
    assert shared.tolist() == [[1, 4], [2, 5], [3, 6]]
    assert isinstance(dense.add(shared, 1, device=device), framework.ndarray)
    again = dense.Array(shared, device=device)
    again += 1
    assert a[0, 0].item() == (1 if device == "cpu" else 2)


def test_new_arrays(device):
    x = np.ones((2, 3), "int32")
    for name, *arguments in [
        ("zeros", (3, 0)),
        ("zeros", ()),
        ("ones", 5, "complex64"),
        ("full", (2, 3), 7),
        ("full", (2, 3), np.array([1.5, 2, 3]), "int32"),
        ("full", 3, np.float64(2.5), "bool"),
        ("arange", 7),
        ("arange", 2**60, 2**60 - 9, -2),
        ("arange", 1, 2, 0.25, "float32"),
        ("arange", 5, 1),
        ("eye", 3),
        ("eye", 3, 5, 3, "bool"),
        ("eye", 4, 2, -1),
        ("eye", 2, 2, 9),
        ("zeros_like", x),
        ("ones_like", x, "float16"),
        ("full_like", x, 4),
    ]:
        found = getattr(dense, name)(*arguments, device=device)
        assert_array_equal(found.numpy(), getattr(np, name)(*arguments), strict=True)
    assert dense.empty_like(x, device=device).shape == x.shape
    assert_array_equal(dense.arange(9001, device=device, memory="8KiB"), np.arange(9001))


def test_joining(device):
    x, y = np.arange(6, dtype="int32").reshape(2, 3), np.ones((3, 2), "float32").T
    a = dense.Array(x, device=device)
    for name, axis in ("concatenate", 0), ("concatenate", -1), ("stack", 0), ("stack", -1):
        found = getattr(dense, name)([a, y, a], axis)
        assert_array_equal(found.numpy(), getattr(np, name)([x, y, x], axis), strict=True)
    dense.concatenate([a[1:], a[:1]], out=a)
    assert_array_equal(a, x[::-1])
    with pytest.raises(anysize.InvalidInput, match=r"\(2, 3\) and \(3, 2\)"):
        dense.concatenate([a, a.T])


def test_plans_need_no_gpu_and_read_nothing():
    huge = np.broadcast_to(np.float32(1), (2**17, 2**16))[:, :8]
    for function in dense.exp, dense.sum, dense.cumsum, dense.sort, dense.unique, dense.histogram:
        plan = anysize.plan(function, huge, device="cuda", like="gt650m", memory="8MiB")
        assert plan.planned_bytes <= 8 * 2**20
        assert plan.device == "cuda:0"


def test_progress_can_cancel(device):
    def stop(stage, done, total):
        raise anysize.Cancelled

    with pytest.raises(anysize.Cancelled):
        dense.cumsum(np.ones(10**5), device=device, memory="64KiB", progress=stop)


@pytest.mark.slow
def test_more_than_two_to_the_31_elements(device):
    size = 2**31 + 5
    flags = dense.zeros(size, "bool", device=device)
    flags[[size - 2, -1]] = True
    assert flags.argmax().item() == size - 2
    assert flags.nonzero()[0].tolist() == [size - 2, size - 1]
    assert dense.logical_not(flags, out=flags).sum().item() == size - 2


def test_an_element_is_a_number_of_its_own(device):
    x = dense.arange(10, device=device)
    x[0], x[1] = x[1], x[0]
    total = first = x[0]
    total += x[2]
    x[3] += 10
    assert (x[:4].tolist(), total.item(), first.item()) == ([1, 0, 2, 13], 3, 1)

    elements, expected = list(x), x.tolist()
    random.Random(0).shuffle(x)
    assert [element.item() for element in elements] == expected
    random.Random(0).shuffle(expected)
    assert x.tolist() == expected


def test_results_with_no_axes_are_not_changed_in_place(device):
    x = dense.Array([[1, 2], [3, 4]], device=device)
    for number in x[1, 0], x.sum(), x[0] @ x[1], x[0][x[1].argmax()]:
        before, other = number.item(), number
        other += 0.5
        assert (number.item(), other.item()) == (before, before + 0.5)


def test_an_ellipsis_gives_a_view_of_one_element(device):
    x = dense.zeros(3, device=device)
    view = x[1, ...]
    view += 2
    dense.sum(np.ones(5), out=x[2, ...])
    assert x.tolist() == [0, 2, 5]
    with pytest.raises(anysize.InvalidInput, match="read-only"):
        dense.sum(np.ones(5), out=x[0])
