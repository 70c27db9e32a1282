"""Principal component analysis."""

from __future__ import annotations

import dataclasses
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from anysize import _core
from anysize._checks import to_integer
from anysize._job import JobKeywords, plannable
from anysize.dense._call import Call

if TYPE_CHECKING:
    from typing_extensions import Unpack


@dataclasses.dataclass(frozen=True, eq=False)
class PCA:
    """What `pca` found, in float64.

    Attributes
    ----------
    components
        k x d, orthonormal. The largest element of each is positive.
    explained_variance, explained_variance_ratio
        Along each component, falling: with n - 1 as the divisor, and as a share of the total.
    mean
        Of the points.
    """

    components: NDArray[np.float64]
    explained_variance: NDArray[np.float64]
    explained_variance_ratio: NDArray[np.float64]
    mean: NDArray[np.float64]
    _settings: JobKeywords = dataclasses.field(default_factory=JobKeywords, repr=False)
    _features: tuple[Any, ...] | None = dataclasses.field(default=None, repr=False)

    @plannable
    def transform(self, x: Any, out: Any = None, **keywords: Unpack[JobKeywords]) -> Any:
        """`(x - mean) @ components.T`, as float32 if `x` is float32 or float16, else as float64.

        Keywords that are not given are those of the call to `pca`.
        """
        call = Call([x], self._settings | keywords, out)
        call.features = self._features
        model = call.tensor(self.components, "components"), call.tensor(self.mean, "mean")
        return call.finish(
            _core.dense_pca_transform(call, call.tensor(x, "X", as_points=True), *model)
        )


@plannable
def pca(x: Any, k: int, **keywords: Unpack[JobKeywords]) -> Any:
    """The first `k` principal components of the rows of `x`, as a `PCA`.

    `x` has any real type and any length: it is streamed, and sums are taken in float64 about the
    mean. If both of its sides pass 4,096, the method is iterative, and warns if it stops early.
    """
    call = Call([x], keywords)
    call.kind = "numpy"
    parts, report = _core.dense_pca(call, call.tensor(x, "X", as_points=True), to_integer(k, "k"))
    found = call.finish((parts, report))
    if call.job.plan_only:
        return found
    if not report["counts"].get("converged", True):
        warnings.warn(
            f"The components are approximate after {report['counts']['iterations']} iterations, "
            f"since the variance falls slowly beyond the first {k}. A larger k converges sooner.",
            RuntimeWarning,
            stacklevel=2,
        )
    settings = call.settings.copy()
    settings.pop("progress", None)
    components, variance, ratio, mean = found
    return PCA(components, variance, ratio, mean, settings, call.features)
