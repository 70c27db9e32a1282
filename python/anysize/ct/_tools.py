"""For simulations: phantoms, noise, and measures of quality."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from anysize import _core
from anysize._call import Call
from anysize._checks import index_of, to_natural, to_real, to_seed
from anysize._errors import InvalidInput
from anysize._job import JobKeywords, Report, plannable, record
from anysize.ct._geometry import Geometry

if TYPE_CHECKING:
    from typing_extensions import Unpack

_ELLIPSOID = "density, centre x, y, z, semi-axes x, y, z, turn about z in degrees"


class Quality(NamedTuple):
    """A measure that is 0 / 0, such as the correlation with a constant, is NaN."""

    rmse: float
    cc: float
    mssim: float
    uqi: float


def _rows(ellipsoids: Any) -> list[list[float]]:
    if isinstance(ellipsoids, str):
        kind = index_of(ellipsoids, "The phantom", ("shepp_logan", "kak_slaney"))
        return _core.ct_shepp_logan(kind == 0)
    try:
        table = np.array(ellipsoids, np.float64, ndmin=2)
    except (TypeError, ValueError):
        table = np.empty(0)
    if table.shape[1:] != (8,):
        raise InvalidInput(f"Give a phantom's name, or rows of 8 numbers: {_ELLIPSOID}.")
    return [[*map(float, row)] for row in table]


@plannable
def phantom(
    shape: Any,
    ellipsoids: Any = "shepp_logan",
    *,
    out: Any = None,
    **keywords: Unpack[JobKeywords],
) -> Any:
    """A float32 volume of ellipsoids, whose densities add up where they overlap.

    Parameters
    ----------
    shape
        A geometry, (z, y, x), or the side of a cube. The phantom is stretched to fill it.
    ellipsoids
        "shepp_logan", a head with high contrast; "kak_slaney", the same with its original
        densities; or rows of density, centre x, y, z, semi-axes x, y, z, and a turn about z in
        degrees, in the cube from -1 to 1.
    """
    shape = shape.nVoxel if isinstance(shape, Geometry) else shape
    extents = [to_natural(n, "An extent") for n in (shape if np.iterable(shape) else [shape] * 3)]
    call = Call([], keywords, out)
    return call.finish(_core.ct_phantom(call, extents, _rows(ellipsoids)))


@plannable
def add_noise(
    projections: Any,
    *,
    photons: float | None = 1e5,
    sigma: float = 0,
    mean: float = 0,
    scale: float | None = None,
    seed: int = 0,
    out: Any = None,
    **keywords: Unpack[JobKeywords],
) -> Any:
    """Line integrals as a detector would measure them. The same seed gives the same noise.

    Parameters
    ----------
    photons
        The mean count of a pixel in the open beam, for Poisson noise. With None there is none, and
        the Gaussian noise is added to the line integrals themselves.
    sigma, mean
        Of the Gaussian noise, in counts.
    scale
        A line integral p transmits exp(-p / scale). Give 1 for true attenuations. By default it is
        the largest p, as in TIGRE.
    out
        Receives the result, and may be `projections`.
    """
    noise = (
        None if photons is None else to_real(photons, "photons"),
        to_real(mean, "mean"),
        to_real(sigma, "sigma"),
        None if scale is None else to_real(scale, "scale"),
        to_seed(seed),
    )
    call = Call([projections], keywords, out)
    clean = call.tensor(projections, "The projections")
    return call.finish(_core.ct_add_noise(call, clean, *noise))


@plannable
def quality(image: Any, reference: Any, **keywords: Unpack[JobKeywords]) -> Any:
    """Compares two images or volumes of any size, on the host.

    Returns
    -------
    rmse
        The root mean square of the difference.
    cc
        Pearson's correlation.
    mssim
        The mean structural similarity of all 7 x 7 windows in each slice, on the reference's range.
    uqi
        Wang and Bovik's universal quality index, of the whole.
    """
    call = Call([image, reference], keywords)
    pair = call.tensor(image, "The image"), call.tensor(reference, "The reference")
    measures, fields = _core.ct_quality(call, *pair)
    if call.job.plan_only:
        return Report(fields)
    record(fields)
    return Quality(*measures)
