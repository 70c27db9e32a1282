"""Checks of k-means that owe nothing to anysize. `xp` is NumPy, or CuPy to check on the GPU."""

from typing import Any

from harness import require

_PIECE = 1 << 24  # elements measured at once
_SAMPLED_POINTS, _SAMPLED_CENTRES = 20, 8


def exact_squares(xp: Any, query: Any, x: Any) -> Any:
    return ((x - query.astype(xp.float64)) ** 2).sum(1)


def labelling(xp: Any, x: Any, found: Any, sampled: int = _SAMPLED_POINTS) -> Any:
    """Sampled labels, and the inertia. Gives each point's squared distance from its centre."""
    centres, labels, step = found.centers, found.labels, _PIECE // x.shape[1]
    for row in range(0, len(x), len(x) // sampled):
        squares = exact_squares(xp, x[row], centres)
        require(squares[labels[row]] <= squares.min() * (1 + 1e-12), "A label is not the nearest.")
    pieces = (slice(first, first + step) for first in range(0, len(x), step))
    own = xp.concatenate([exact_squares(xp, centres[labels[at]], x[at]) for at in pieces])
    inertia = float(own.sum())
    require(abs(found.inertia - inertia) <= 1e-6 * inertia, f"The inertia should be {inertia}.")
    return own


def iteration(xp: Any, x: Any, before: Any, found: Any) -> None:
    """`found` is one iteration on from `before`."""
    labelling(xp, x, found)
    k = len(found.centers)
    for cluster in range(0, k, -(-k // _SAMPLED_CENTRES)):
        if len(members := x[before.labels == cluster]):
            is_mean = xp.allclose(found.centers[cluster], members.mean(0, xp.float64), 2e-7, 1e-6)
            require(is_mean, "A centre is not its points' mean.")


def start(xp: Any, x: Any, found: Any, even_inertia: float) -> None:
    """The centres are distinct points, and leave less inertia than as many drawn evenly."""
    on_centres = found.labels[labelling(xp, x, found) == 0]
    require(len(xp.unique(on_centres)) == len(found.centers), "A centre is no point of its own.")
    ratio = found.inertia / even_inertia
    require(ratio < 1, f"The start leaves {ratio:.3f} of an even draw's inertia.")
