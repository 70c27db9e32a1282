"""Projections in MAT files, and the geometry that HelTomo's struct gives them."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anysize._errors import InvalidInput
from anysize._io import containers
from anysize._io.blame import blamed_on
from anysize._io.contents import Dense, Entry, choose
from anysize._io.limits import MOST_VIEWS, require_at_most
from anysize._job import Job
from anysize.ct._files.packed import Whole
from anysize.ct._files.stack import RawScan, Stack, packed_stack
from anysize.ct._geometry import Geometry

_DISTANCES = "distanceSourceOrigin", "distanceSourceDetector"


def _stack(
    path: Path, array: Dense, expected: tuple[int, ...], is_heltomo: bool, notes: list[str]
) -> Stack:
    """MATLAB keeps images as [v, u, view], Python as [view, v, u], and HelTomo as [u, view, v].

    `expected` tells them apart. Its count of images is 0 if any will do.
    """
    if len(array.shape) not in (2, 3):
        raise InvalidInput(f"'{path}' has the shape {array.shape}. Give two or three axes.")
    stored = (*array.shape, 1)[:3]
    if len(array.shape) == 3 and is_heltomo:
        orders = {(1, 2, 0): "[u, view, v]"}
    elif len(array.shape) == 3:
        orders = {(2, 0, 1): "[v, u, view]", (0, 1, 2): "[view, v, u]"}
    else:
        orders = {(2, 0, 1): "[v, u]", (0, 2, 1): "[view, u]", (1, 2, 0): "[u, view]"}
    shapes = {order: tuple(stored[axis] for axis in order) for order in orders}
    fitting = [o for o, shape in shapes.items() if expected in (shape, (0, *shape[1:]))]
    order = (fitting or list(orders))[0]
    if len(fitting) > 1 and sum(extent > 1 for extent in stored) > 1:
        notes.append(f"The axes of '{path}' are of one length, and are read as {orders[order]}.")
    dtype = array.dtype.newbyteorder("=")

    def load(job: Job) -> NDArray[Any]:
        return np.atleast_3d(array.load(job, dtype)).transpose(order)

    return packed_stack(path, Whole(shapes[order], dtype, load))


def _parameter(key: str, name: str) -> str:
    owner = key.removesuffix("sinogram")
    return f"{owner}parameters{owner[-1:]}{name}"


def _heltomo(path: Path, entries: dict[str, Entry], key: str) -> Geometry | None:
    """A fan beam, from the `parameters` beside a `sinogram`. Lengths are in mm."""

    def numbers(*names: str) -> NDArray[Any] | None:
        for name in names:
            entry = entries.get(_parameter(key, name))
            if isinstance(entry, Dense) and entry.dtype.kind != "c":
                with blamed_on(path):
                    require_at_most(int(np.prod(entry.shape)), MOST_VIEWS, f"values in '{name}'")
                return entry.load(Job(), np.dtype(np.float64)).ravel()
        return None

    sinogram, angles = entries[key], numbers("angles")
    lengths = [*map(numbers, _DISTANCES), numbers("pixelSizePost", "pixelSize")]
    given = [float(length[0]) for length in lengths if length is not None and length.size == 1]
    if angles is None or len(given) < len(lengths) or not isinstance(sinogram, Dense):
        return None
    if len(sinogram.shape) != 2 or not min(given) > 0:
        return None
    (dso, dsd, pixel), width = given, sinogram.shape[1]
    return Geometry(
        DSO=dso,
        DSD=dsd,
        nVoxel=(1, width, width),
        dVoxel=(pixel * dso / dsd,) * 3,
        nDetector=(1, width),
        dDetector=(pixel, pixel),
        angles=np.radians(angles),
    )


def read_matlab(path: Path, name: str | None, expected: tuple[int, ...] | None) -> RawScan:
    """`expected` is the shape of the images, if the user's geometry gives it."""
    entries = containers.contents(path, name)
    key = choose(path, entries, name, ranks=(3, 2))
    if not isinstance(array := entries[key], Dense):
        raise InvalidInput(f"'{key}' in '{path}' is sparse. Give the projections as a full array.")
    geometry = None if expected else _heltomo(path, entries, key)
    if geometry:
        expected = geometry.views, *map(int, geometry.nDetector)
    notes: list[str] = []
    is_heltomo = _parameter(key, _DISTANCES[0]) in entries and key.endswith("sinogram")
    images = _stack(path, array, expected or (), is_heltomo, notes)
    return RawScan("MAT", images, geometry, has_centre=True, notes=notes)
