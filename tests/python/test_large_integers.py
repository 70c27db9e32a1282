"""Models of points refuse integers that float64 would round."""

import numpy as np
import pytest

from anysize import InvalidInput, dense

SMALL = np.random.default_rng(0).integers(1000, size=(50, 3))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, **job: dense.kmeans(x, 2, **job),
        lambda x, **job: dense.kmeans(SMALL, 2, init=x[:2], **job),
        lambda x, **job: dense.kmeans(SMALL, 2).predict(x, **job),
        lambda x, **job: dense.pca(x, 2, **job),
        lambda x, **job: dense.pca(SMALL, 2).transform(x, **job),
    ],
)
def test_only_integers_past_float64_are_refused(call, sign, device):
    call(sign * (SMALL + 2**52), device=device)
    with pytest.raises(InvalidInput, match=r"past 2\^53"):
        call(sign * (SMALL + 2**53), device=device)
