"""What the x-ray engine's tests share."""

import functools

import numpy as np

from anysize import ct, xray
from anysize._tensors import to_numpy

SCORINGS = ["analog", "forced"]
LINES = xray.Spectrum([35, 50, 70], [1, 2, 1])


@functools.cache
def water():
    return xray.Material("water")


@functools.cache
def bone():
    return xray.Material("bone")


def attenuation(material, kev):
    """In 1/cm."""
    rows = to_numpy(material._tables(1, max(np.max(kev), 120)).rows)
    return material.density * np.interp(1000 * np.asarray(kev), rows[:, 0], rows[:, 1:].sum(axis=1))


def geometry_of(shape, voxel_mm, pixels, pixel_mm, **changes):
    sizes = {"nVoxel": shape, "dVoxel": voxel_mm, "nDetector": pixels, "dDetector": pixel_mm}
    return ct.Geometry(**{"DSO": 300, "DSD": 600, "angles": [0]} | sizes | changes)


def slab(**keywords):
    geometry = geometry_of((1, 1, 1), (200, 200, 60), (4, 4), 60)
    return xray.Scene([[[0]]], [water()], geometry, 60, **keywords)


def mixed_scene(**changes):
    rng = np.random.default_rng(0)
    labels = (rng.random((12, 11, 10)) < 0.2).astype(np.uint8)
    densities = rng.random(labels.shape, np.float32) + labels
    geometry = geometry_of(labels.shape, 10, (8, 9), 40, **{"angles": [0, 1]} | changes)
    scene = xray.Scene(labels, [water(), bone()], geometry, LINES, densities=densities)
    return scene, labels, densities


def totals(result):
    """Of each channel."""
    return result.images.sum(axis=(0, 2, 3), dtype=float)


def z_scores(one, other):
    errors = np.hypot(one.image_uncertainty, other.image_uncertainty)
    return (one.images - other.images) / np.where(errors > 0, errors, 1)
