"""What the CT engine's tests share."""

import dataclasses
import functools

import numpy as np

import anysize
from anysize import ct
from dense_support import assert_within, minimum_budget
from engines.ct import geometry_of
from workloads.ct import cone, line_integrals, phantom

ITERATIVE = [name for name in ct.methods if name not in ("fdk", "fbp")]


@functools.cache
def exact(scan):
    """A workload's geometry, phantom and exact projections."""
    return geometry_of(scan), phantom(scan), line_integrals(scan)


def scan_of(n, views, **changes):
    return dataclasses.replace(cone(n, views), **changes)


def rmse(volume, truth):
    return np.sqrt(np.mean((volume - truth) ** 2, dtype=float))


def cards(count):
    return ["p5000"] * count


def random_geometry(rng, largest=24):
    """Any beam, with sizes from 1 and every kind of offset and turn, often for each view."""
    views = int(rng.integers(1, 9))

    def some(scale, *shape):
        per_view = (views,) * int(rng.integers(2))
        return rng.uniform(-scale, scale, per_view + shape) * rng.integers(2)

    return ct.Geometry(
        mode=str(rng.choice(["cone", "parallel"])),
        nVoxel=rng.integers(1, [rng.choice([largest, 70]), largest, largest]),
        dVoxel=rng.uniform(0.7, 1.4, 3),
        nDetector=rng.integers(1, 2 * largest, 2),
        dDetector=rng.uniform(0.5, 2, 2),
        DSO=120 + some(10),
        DSD=200 + some(10),
        angles=rng.uniform(-4, 4, (views, 3) if rng.integers(2) else views),
        offOrigin=some(3, 3),
        offDetector=some(5, 2),
        rotDetector=some(0.3, 3),
        COR=some(2),
    )


def random_arrays(rng, geometry):
    shapes = geometry.nVoxel, (geometry.views, *geometry.nDetector)
    return [rng.random(tuple(shape), np.float32) for shape in shapes]


def within_little(function, *args, extra=0, **keywords):
    """Runs in `extra` bytes more than the least budget, and checks the report."""
    budget = minimum_budget(function, *args, **keywords) + extra
    result = function(*args, **keywords, memory=budget)
    assert_within(budget)
    return result


def smooth_blobs(geometry):
    """Two Gaussian blobs off every axis, which any projector samples well."""
    z, y, x = np.meshgrid(*(np.linspace(-1, 1, n) for n in geometry.nVoxel), indexing="ij")
    blobs = [(1, 0.2, -0.25, 0.1), (0.6, -0.2, 0.3, -0.2)]
    return sum(
        height * np.exp(-((z - c) ** 2 + (y - b) ** 2 + (x - a) ** 2) / 0.06)
        for height, c, b, a in blobs
    ).astype(np.float32)


def counts():
    return anysize.last_run().counts
