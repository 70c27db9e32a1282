"""Three products, each streamed to a file and then repeated under a tight budget."""

import functools
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from anysize import _core
from anysize._demo import Trial, tight_budget
from anysize._job import Job, last_run
from anysize._pictures import PictureFile
from anysize.sparse import multiply, save
from anysize.sparse._plot import SIDE, patterns
from anysize.sparse._product import Multiplication

TITLE = "Sparse products, checked against SciPy"


def _mesh(side: int = 24) -> Any:
    """The 27-point stencil on a cube."""
    line = sp.diags_array([1.0, 2.0, 1.0], offsets=[-1, 0, 1], shape=(side, side))
    return sp.kron(sp.kron(line, line, "csr"), line, "csr")


def _graph(rng: np.random.Generator, scale: int = 13, degree: int = 6) -> Any:
    """A power-law graph, whose rows differ in length by a factor of a thousand."""
    quadrants = rng.choice(4, (degree << scale, scale), p=[0.57, 0.19, 0.19, 0.05])
    bits = 1 << np.arange(scale)
    links = ((quadrants // 2) @ bits, (quadrants % 2) @ bits)
    return sp.csr_array((np.ones(len(quadrants)), links), shape=(1 << scale, 1 << scale))


def _ratings(rng: np.random.Generator, users: int = 12_000, items: int = 4_000) -> Any:
    """Users who rate items near their own taste, among eight communities."""
    user = np.repeat(np.arange(users), 12)
    taste = (user * 8 // users + 0.5) * items / 8
    item = (taste + rng.standard_t(2, user.size) * items / 80).astype(int) % items
    return sp.csr_array((rng.uniform(1, 5, user.size), (user, item)), shape=(users, items))


def _matches(found: Any, expected: Any) -> bool:
    return bool(
        np.array_equal(found.indptr, expected.indptr)
        and np.array_equal(found.indices, expected.indices)
        and np.allclose(found.data, expected.data, rtol=1e-12, atol=0)
    )


def run(folder: Path) -> Iterator[Trial]:
    rng = np.random.default_rng(0)
    samples = [
        ("mesh", _mesh(), False),
        ("graph", _graph(rng), False),
        ("ratings", _ratings(rng), True),
    ]
    for name, a, transpose in samples:
        # Values are positive, so nothing cancels and SciPy keeps the whole pattern.
        expected = ((a.T if transpose else a) @ a).tocsr().sorted_indices()
        result = f"{expected.nnz:,} entries"
        source = save(folder / f"{name}.mtx", a)
        output, picture = folder / f"{name}-product.npz", folder / f"{name}.png"

        job = Job().beside(output)
        titles = [f"A: {name}" + ", transposed" * transpose, f"B: {name}", "C"]
        product = Multiplication(source, None, job, transpose)
        writer = _core.CsrWriter(output)
        writer.count_pattern(SIDE)
        report = product.stream(writer)
        PictureFile(picture).try_to_save(functools.partial(patterns, product, writer, titles, job))
        yield Trial(name, result, report, _matches(sp.load_npz(output), expected), picture=picture)

        budget = tight_budget(multiply, a, transpose_a=transpose)
        c = multiply(a, transpose_a=transpose, memory=budget)
        yield Trial(name, result, last_run(), _matches(c, expected), budget)


def next_step(folder: Path) -> str:
    source, output = str(folder / "graph.mtx"), str(folder / "c.npz")
    return shlex.join(["anysize", "sparse", "multiply", source, "-o", output, "--like", "gtx680"])
