"""The picture of a geometry."""

import functools
import itertools
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from anysize._checks import to_natural
from anysize._pictures import PictureFile, drawn, new_figure
from anysize.ct._geometry import Geometry

_AROUND = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1), (-1, -1)]) / 2


def draw(geometry: Geometry, path: Path | None, view: int) -> Figure:
    view = to_natural(view, "view", geometry.views - 1)
    drawing = functools.partial(_figure, geometry, view)
    return drawn(drawing, None)[0] if path is None else PictureFile(path).save(drawing)


def _figure(geometry: Geometry, view: int) -> Figure:
    source, detector, u, v, _ = geometry.vectors()
    outline = detector[view] + (_AROUND * geometry.nDetector) @ [v[view], u[view]]
    starts = np.broadcast_to(source[view], outline.shape)
    if geometry.mode == "parallel":  # it has no distances of its own
        reach = np.linalg.norm(geometry.sVoxel)
        outline -= (outline @ source[view] + reach)[:, None] * source[view]
        starts, source = outline + 2 * reach * source[view], reach * source

    figure = new_figure(7, 6)
    axes: Any = figure.add_subplot(projection="3d")
    corners = np.array(list(itertools.product((-0.5, 0.5), repeat=3))) * geometry.sVoxel[::-1]
    edges = [pair for pair in itertools.combinations(corners, 2) if sum(pair[0] != pair[1]) == 1]
    for number, edge in enumerate(edges):
        axes.plot(*np.transpose(edge), color="#2166ac", label=None if number else "Volume")
    for ray in zip(starts, outline, strict=True):
        axes.plot(*np.transpose(ray), color="#e08214", linewidth=0.5)
    axes.plot(*source.T, ".", color="#7f7f7f", markersize=2, label="Source in each view")
    axes.plot(*outline.T, color="#5aae61", label=f"Detector in view {view}")
    axes.plot(*outline[:1].T, "o", color="#5aae61", label="Its first pixel")
    axes.set(xlabel="x, mm", ylabel="y, mm", zlabel="z, mm")
    axes.set_aspect("equal", adjustable="datalim")
    axes.legend(frameon=False)
    return figure
