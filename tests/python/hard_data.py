"""Seeded float32 data that careless arithmetic gets wrong."""

import numpy as np

KINDS = {
    "plain": lambda noise: noise,
    "all alike": lambda noise: 0.1 + 0 * noise,  # every addition rounds the same way
    "positive": lambda noise: np.exp(noise),
    "offset": lambda noise: 1e4 + noise,
    "tiny": lambda noise: 1e-15 * (1 + noise),
    "huge": lambda noise: 1e14 * (1 + noise),
}


def hard(kind, *shape, seed=0):
    noise = np.random.default_rng([seed, *shape]).standard_normal(shape)
    return KINDS[kind](noise).astype(np.float32)
