"""What the dense engine's tests share."""

import numpy as np

import anysize

FLOATS = ["float32", "float64", "complex64", "complex128"]


def sample(rng, shape, dtype="float32"):
    values = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(values * (10 if np.dtype(dtype).kind == "i" else 1)).astype(dtype)


def relative_error(found, expected):
    found, expected = np.asarray(found), np.asarray(expected)
    assert found.shape == expected.shape
    return np.linalg.norm((found - expected).ravel()) / (np.linalg.norm(expected.ravel()) or 1)


def assert_close(found, expected, dtype=None):
    """To the relative L2 error that the manual promises for `dtype`, by default the result's."""
    bits = np.finfo(dtype or found.dtype).bits
    assert relative_error(found, expected) <= {16: 2e-3, 32: 1e-5, 64: 1e-12}[bits]


def minimum_budget(function, *args, **keywords):
    try:
        anysize.plan(function, *args, **keywords | {"memory": 0})
    except anysize.DoesNotFit as error:
        return error.minimum_bytes
    return 0


def assert_within(budget):
    report = anysize.last_run()
    assert report.peak_bytes <= report.planned_bytes <= report.budget_bytes <= budget


def laid_out(rng, array):
    """The same values in a random layout: C or Fortran order, with gaps, or reversed."""
    kind = rng.integers(5)
    if kind == 0 or array.ndim == 0:
        return array.copy()
    if kind == 1:
        return np.array(array, order="F")
    steps = [int(rng.choice([1, 1, 2, -1])) for _ in array.shape]
    shape = [abs(step) * n + 3 for step, n in zip(steps, array.shape, strict=True)]
    parent = np.zeros(shape, array.dtype, order="CF"[kind % 2])
    view = parent[tuple(slice(None, None, step) for step in steps)]
    view = view[tuple(slice(1, n + 1) for n in array.shape)]
    view[...] = array
    return view
