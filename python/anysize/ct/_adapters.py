"""The projectors as a SciPy `LinearOperator`, and as PyTorch functions with gradients.

Each takes the keywords of `project`, and is matched unless it is told otherwise.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from anysize.ct._geometry import Geometry, to_core
from anysize.ct._projectors import backproject, project

_Map = Callable[[Any], Any]


def _both_ways(geometry: Geometry, keywords: dict[str, Any]) -> tuple[_Map, _Map]:
    to_core(geometry)
    keywords = {"geometry": geometry, "matched": True, **keywords}
    forward = functools.partial(project, **keywords)
    if not keywords["matched"]:  # Then only the forward projection has a model.
        keywords.pop("model", None)
    return forward, functools.partial(backproject, **keywords)


def linear_operator(geometry: Geometry, **keywords: Any) -> Any:
    """The matrix from flattened volumes to flattened projections, for SciPy's solvers."""
    from scipy.sparse.linalg import LinearOperator

    forward, back = _both_ways(geometry, keywords)
    volume, views = geometry.nVoxel.tolist(), [geometry.views, *geometry.nDetector.tolist()]
    return LinearOperator(
        (math.prod(views), math.prod(volume)),
        matvec=lambda x: forward(np.asarray(x).reshape(volume)).ravel(),
        rmatvec=lambda y: back(np.asarray(y).reshape(views)).ravel(),
        dtype=np.float32,
    )


@functools.cache
def _linear_function() -> Any:
    import torch

    class Linear(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, x: Any, apply: _Map, transpose: _Map) -> Any:
            context.maps = transpose, apply
            if x.ndim <= 3:
                return apply(x).to(x.dtype if x.is_floating_point() else torch.float32)
            return torch.stack([Linear.forward(context, part, apply, transpose) for part in x])

        @staticmethod
        def backward(context: Any, gradient: Any) -> Any:
            return Linear.apply(gradient, *context.maps), None, None

    return Linear.apply


def torch_project(volume: Any, geometry: Geometry, **keywords: Any) -> Any:
    """`project` for a tensor [..., z, y, x], with gradients of any order."""
    forward, back = _both_ways(geometry, keywords)
    return _linear_function()(volume, forward, back)


def torch_backproject(projections: Any, geometry: Geometry, **keywords: Any) -> Any:
    """`backproject` for a tensor [..., view, v, u], with gradients of any order."""
    forward, back = _both_ways(geometry, keywords)
    return _linear_function()(projections, back, forward)
