"""The patterns of a product's A, B and C, drawn as density images."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from anysize import _core
from anysize._job import Job
from anysize._pictures import new_figure, set_title
from anysize.sparse._product import Multiplication

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Cells along each side: fewer than a panel has pixels, so that a lone entry stays visible.
SIDE = 400


def _draw(axes: Axes, pattern: _core.CsrPattern, transposed: bool, title: str) -> None:
    from matplotlib.colors import LogNorm
    from matplotlib.ticker import MaxNLocator

    counts, rows, cols = pattern.counts, pattern.rows, pattern.cols
    cell_rows, cell_cols = pattern.cell_rows, pattern.cell_cols
    if transposed:
        counts, rows, cols, cell_rows, cell_cols = counts.T, cols, rows, cell_cols, cell_rows
    set_title(axes, f"{title}\n{rows:,} x {cols:,}, {counts.sum():,} entries")
    if counts.any():
        height, width = counts.shape
        # The cells of the last row and column may be cut short.
        heights = np.minimum(cell_rows, rows - cell_rows * np.arange(height, dtype=float))
        widths = np.minimum(cell_cols, cols - cell_cols * np.arange(width, dtype=float))
        density = np.ma.masked_equal(counts / np.outer(heights, widths), 0)
        image = axes.imshow(
            density,
            cmap="viridis_r",
            norm=LogNorm(density.min() / 10, density.max()),
            extent=(0.0, float(width * cell_cols), float(height * cell_rows), 0.0),
            aspect="auto",
            interpolation="nearest",
        )
        axes.figure.colorbar(
            image, location="bottom", shrink=0.8, label="Share of positions filled"
        )
    axes.set(xlim=(0, float(max(cols, 1))), ylim=(float(max(rows, 1)), 0))
    axes.set_box_aspect(min(max(max(rows, 1) / max(cols, 1), 0.25), 4))
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))


def patterns(
    product: Multiplication, writer: _core.CsrWriter, titles: list[str], job: Job
) -> Figure:
    """`writer` has counted C's pattern. A and B are drawn as they enter the product."""
    panels = [
        (_core.csr_pattern(x.matrix, SIDE, job), x.transposed) for x in (product.a, product.b)
    ]
    panels.append((writer.pattern, False))
    figure = new_figure(13, 5.2)
    for axes, (pattern, transposed), title in zip(
        figure.subplots(1, 3), panels, titles, strict=True
    ):
        _draw(axes, pattern, transposed, title)
    return figure
