"""The benchmark runs, and its checks catch wrong results."""

import dataclasses
import json

import numpy as np
import pytest

import run
from anysize import dense
from engines import dense_checks, long, sparse_checks
from harness import WrongResult
from small_jobs import command
from workloads.sparse import generate


def test_a_small_case_gives_a_table_and_a_chart(device, tmp_path):
    if device != "cpu":
        pytest.importorskip("cupy")

    assert run.main(["sparse", "--only", "small", "--device", device, "-o", str(tmp_path)]) == 0

    (row,) = json.loads((tmp_path / "sparse.json").read_text())["rows"]
    assert set(row["measured"]) == {"anysize", "SciPy" if device == "cpu" else "cuSPARSE"}
    assert "| small |" in (tmp_path / "sparse.md").read_text()
    (tmp_path / "sparse.png").unlink()
    assert run.main(["--redraw", "-o", str(tmp_path)]) == 0
    assert (tmp_path / "sparse.png").exists()


@pytest.mark.gpu
def test_reuse_and_reproducible_sums_are_compared_with_the_default(tmp_path):
    pytest.importorskip("cupy")
    assert (
        run.main(["sparse", "--only", "small", "reuse", "reproducible", "-o", str(tmp_path)]) == 0
    )
    assert len(json.loads((tmp_path / "sparse.json").read_text())["rows"]) == 3


@pytest.mark.parametrize("package", ["numpy", pytest.param("cupy", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("fault", ["value", "order", "offset"])
def test_the_checks_catch_one_fault(package, fault, monkeypatch):
    xp = pytest.importorskip(package)
    monkeypatch.setattr(sparse_checks, "_PIECE", 50_000)
    a = generate("small")
    c = (a @ a).sorted_indices()
    sparse_checks.without_peer(xp, c, a, seed=0)

    at = c.indptr[5000] + np.arange(2)
    if fault == "value":
        c.data[at[0]] *= 1.001
    elif fault == "order":
        c.indices[at], c.data[at] = c.indices[at[::-1]], c.data[at[::-1]]
    else:
        c.indptr[5000] += 1

    with pytest.raises(WrongResult):
        sparse_checks.without_peer(xp, c, a, seed=0)
    with pytest.raises(WrongResult):
        sparse_checks.against_peer(np, c, (a @ a).sorted_indices())


@pytest.mark.parametrize(("name", "file"), [("dense", None), ("kmeans", "labels.npy")])
def test_a_long_job_with_another_result_is_caught(cli, small_inputs, tmp_path, name, file):
    outputs = []
    for folder in "plain", "other":
        words, output = command(name, small_inputs, tmp_path / folder, "cpu")
        assert cli(*words).code == 0
        outputs.append(output)
    long.require_same(*outputs)
    path = output / file if file else output
    np.save(path, np.roll(np.load(path), 1))
    with pytest.raises(WrongResult, match="differs from the plain run's"):
        long.require_same(*outputs)


def test_the_checks_of_k_means_catch_a_wrong_start_centre_or_inertia():
    x = np.random.default_rng(0).standard_normal((2000, 32), np.float32)
    even = dense.kmeans(x, 16, init=x[:16], iterations=0)
    begun, stepped = (dense.kmeans(x, 16, iterations=count) for count in (0, 1))
    dense_checks.start(np, x, begun, even.inertia)
    dense_checks.iteration(np, x, begun, stepped)

    with pytest.raises(WrongResult, match="no point of its own"):
        dense_checks.start(np, x, stepped, even.inertia)
    with pytest.raises(WrongResult, match="an even draw's inertia"):
        dense_checks.start(np, x, even, begun.inertia)
    with pytest.raises(WrongResult, match="its points' mean"):
        dense_checks.iteration(np, x, even, stepped)
    with pytest.raises(WrongResult, match="The inertia should be"):
        dense_checks.labelling(np, x, dataclasses.replace(stepped, inertia=begun.inertia))
