"""Quick pictures of a result, drawn with Pillow: Matplotlib takes longer to load than many runs."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from anysize.xray._simulate import Result

_SIDE = 384
_MARGIN = 8
_CAPTION = 32


def _png(panels: dict[str, NDArray[np.float32]], unit: str) -> bytes:
    """Side by side, each from black at 0 to white at its maximum, with the first row lowest."""
    step = _SIDE + _MARGIN
    sheet = Image.new("L", (_MARGIN + step * len(panels), _CAPTION + step), 255)
    for index, (title, values) in enumerate(panels.items()):
        size = [max(1, _SIDE * length // max(values.shape)) for length in values.shape]
        picture = Image.fromarray(np.ascontiguousarray(values[::-1]))
        fitted = np.asarray(picture.resize((size[1], size[0]), Image.Resampling.BOX))
        most = float(fitted.max())
        greys = np.rint(255 * np.sqrt(fitted / (most or 1))).astype(np.uint8)
        left = _MARGIN + index * step
        sheet.paste(Image.fromarray(greys), (left, _CAPTION))
        caption = f"{title}\n0 to {most:.3g} {unit} per history, by square root"
        ImageDraw.Draw(sheet).text((left, 2), caption, fill=0)
    content = io.BytesIO()
    sheet.save(content, "PNG", compress_level=1)
    return content.getvalue()


def image_png(result: Result) -> bytes:
    """Of the first view."""
    primary, scatter = result.images[0, 0], result.images[0, 1:].sum(axis=0)
    return _png({"Total": primary + scatter, "Primary": primary, "Scatter": scatter}, "eV/cm2")


def dose_png(result: Result) -> bytes:
    """The central slices of the region."""
    dose = result.dose
    assert dose is not None
    z, y, x = (length // 2 for length in dose.shape)
    slices = {"Dose across z": dose[z], "Across y": dose[:, y], "Across x": dose[:, :, x]}
    return _png(slices, "eV/g")
