"""Random draws: their distributions against scipy.stats, and their independence of the split."""

import numpy as np
import pytest
from scipy import stats

import anysize
from anysize import dense
from dense_support import assert_within

DRAWS = 200_000
LEAST_P = 1e-4
CONTINUOUS = [
    ("uniform", (-2, 3), stats.uniform(-2, 5)),
    ("normal", (1, 2), stats.norm(1, 2)),
    ("exponential", (3,), stats.expon(scale=3)),
    *[("gamma", (shape, 2), stats.gamma(shape, scale=2)) for shape in (0.2, 1, 7.5, 1e4)],
    *[("beta", pair, stats.beta(*pair)) for pair in [(0.3, 0.6), (2, 5), (300, 1)]],
]
DISCRETE = [
    *[("poisson", (mean,), stats.poisson(mean)) for mean in (0.3, 9.9, 10, 200, 1e11)],
    *[
        ("binomial", pair, stats.binom(*pair))
        for pair in [(1, 0.4), (30, 0.9), (20, 0.5), (500, 0.7), (10**11, 0.2)]
    ],
]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("name", "parameters", "law"), CONTINUOUS)
def test_continuous_distributions(device, name, parameters, law, dtype):
    x = getattr(dense.random, name)(*parameters, DRAWS, seed=1, dtype=dtype, device=device).numpy()
    assert x.dtype == dtype
    assert stats.kstest(x.astype(float), law.cdf, method="asymp").pvalue > LEAST_P
    assert abs(np.corrcoef(x[1:], x[:-1])[0, 1]) < 4.5 / DRAWS**0.5


@pytest.mark.parametrize(("name", "parameters", "law"), DISCRETE)
def test_discrete_distributions(device, name, parameters, law):
    x = getattr(dense.random, name)(*parameters, DRAWS, seed=2, device=device).numpy()
    assert x.dtype == np.int64
    cuts = np.unique(np.floor(law.mean() + law.std() * np.linspace(-3.5, 3.5, 29)))
    cuts = cuts[(cuts >= 0) & (cuts < law.support()[1])]
    counts = np.bincount(np.searchsorted(cuts, x), minlength=len(cuts) + 1)
    assert stats.chisquare(counts, DRAWS * np.diff([0, *law.cdf(cuts), 1])).pvalue > LEAST_P


@pytest.mark.parametrize(
    ("name", "parameters"), {case[0]: case[1] for case in CONTINUOUS + DISCRETE}.items()
)
def test_a_seed_gives_one_array_under_every_split(device, name, parameters):
    draw = getattr(dense.random, name)
    whole = draw(*parameters, (61, 67), seed=3, device=device).numpy()
    out = np.zeros((67, 61), whole.dtype).T
    draw(*parameters, seed=3, out=out, device=device, memory="4KiB", like="p5000,p5000")
    assert_within(4096)
    assert anysize.last_run().devices == 2
    np.testing.assert_array_equal(out, whole)
    for seed in 4, None:
        assert (draw(*parameters, (61, 67), seed=seed, device=device) != whole).mean() > 0.99
    on_cpu = draw(*parameters, (61, 67), seed=3, device="cpu").numpy()
    assert np.isclose(whole, on_cpu, rtol=1e-9, atol=1e-12).mean() > 0.99


def test_parameters_may_be_arrays(device):
    means = dense.Array([0, 2, 50], device=device)
    found = dense.random.poisson(means, (20_000, 3), seed=5, dtype="int32")
    np.testing.assert_allclose(found.mean(0), [0, 2, 50], rtol=0.03)
    assert dense.random.binomial([[0], [7]], [0, 1], seed=5, device=device).tolist() == [
        [0, 0],
        [0, 7],
    ]


def test_uniform_stays_below_its_upper_end(device):
    x = dense.random.uniform(2**24 - 2, 2**24, 1000, seed=6, dtype="float32", device=device)
    assert x.max() < 2**24


def test_bad_parameters(device):
    for words, draw, *arguments in [
        ("scale is -1", dense.random.normal, 0, [1, -1]),
        ("shape is nan", dense.random.gamma, np.nan),
        ("a is 0", dense.random.beta, 0, 1),
        ("lam is inf", dense.random.poisson, np.inf),
        ("p is 1.5", dense.random.binomial, 3, 1.5),
        ("cannot be broadcast", dense.random.exponential, [1, 2], 3),
    ]:
        with pytest.raises(anysize.InvalidInput, match=words):
            draw(*arguments, device=device)
    with pytest.raises(anysize.InvalidInput, match="cannot be int32"):
        dense.random.normal(size=3, dtype="int32", device=device)
