"""`--mpi`: ranks give one process's result, and a failing one ends them all."""

import json
import shutil
import sys

import numpy as np
import pytest
import scipy.sparse as sp

from anysize import ct
from small_jobs import JOBS, assert_same_result, command, on_ranks, result_at

pytest.importorskip("mpi4py")
pytestmark = pytest.mark.skipif(not shutil.which("mpirun"), reason="mpirun is not installed")

ON_BOTH = "sparse", "dense", "sirt", "spikes"


def with_trouble(rank, statement):
    """The command line, after one rank has run a statement."""
    code = (
        "import os, signal, sys\n"
        "from anysize import _core, _mpi; from anysize._cli.main import main\n"
        f"if os.environ['OMPI_COMM_WORLD_RANK'] == '{rank}': {statement}\n"
        "sys.exit(main())"
    )
    return [sys.executable, "-c", code]


@pytest.mark.parametrize(
    ("name", "count"), [(name, 3) for name in JOBS] + [(name, 2) for name in ON_BOTH]
)
def test_ranks_give_the_result_of_one_process(
    small_inputs, plain_result, tmp_path, device, name, count
):
    words, output = command(name, small_inputs, tmp_path, device)
    done = on_ranks(count, [*words, *["--checkpoint-seconds", "0"] * (count == 2)])
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["ranks"] == count
    assert_same_result(name, result_at(output), plain_result(name, device))
    assert list(tmp_path.iterdir()) == [output]


def test_one_rank_says_that_a_scan_is_incomplete(tmp_path):
    sizes = {"nVoxel": (4, 8, 8), "dVoxel": 1, "nDetector": (4, 12), "dDetector": 1}
    ct.Geometry(mode="parallel", angles=np.arange(20) / 10, **sizes).save(tmp_path / "scan.json")
    np.save(tmp_path / "scan.npy", np.ones((20, 4, 12), np.float32))
    words = f"ct reconstruct {tmp_path}/scan.npy --geometry {tmp_path}/scan.json --no-picture"

    done = on_ranks(2, [*words.split(), "-o", str(tmp_path / "volume.npy")])

    assert done.returncode == 0, done.stderr
    assert done.stderr.count("The scan is incomplete") == 1


@pytest.mark.parametrize(("name", "launch"), [("sparse", 24), ("xray", 20)])
def test_a_failing_rank_ends_the_job_and_other_ranks_resume_it(
    small_inputs, plain_result, tmp_path, name, launch
):
    words, output = command(name, small_inputs, tmp_path, "cpu")
    faulty = with_trouble(1, f"_core.inject_fault(_core.Fault.launch, {launch}, 1)")
    done = on_ranks(2, [*words, "--checkpoint-seconds", "0"], program=faulty)
    assert done.returncode == 4
    assert "On rank 1: The kernel" in done.stderr
    assert json.loads(on_ranks(3, [*words, "--resume"]).stdout)["resumed"]
    assert_same_result(name, result_at(output), plain_result(name, "cpu"))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("_mpi.World.send = lambda *_: os.kill(os.getpid(), signal.SIGKILL)", "signal 9"),
        ("_mpi.World.send = lambda *_: 1 / 0", "ZeroDivisionError"),
        ("_core.inject_fault(_core.Fault.allocation, 0, 1)", "On rank 1: There is no room"),
    ],
)
def test_no_failure_leaves_a_rank_waiting(small_inputs, tmp_path, statement, message):
    words, output = command("fdk", small_inputs, tmp_path, "cpu")
    done = on_ranks(2, words, program=with_trouble(1, statement))
    assert done.returncode != 0
    assert message in done.stderr
    assert not output.exists()


@pytest.mark.parametrize(
    ("name", "file", "change", "message"),
    [
        ("dense", "x.npy", lambda x: 2 * x, "differ in A"),
        ("kmeans", "x.npy", lambda x: x[:500], "shape (500, 24) here"),
        ("sparse", "a.npz", lambda a: a[:500, :500], "differ in"),
        ("sirt", "scan.npy", lambda x: x + 1, "differ in the projections"),
    ],
)
def test_a_rank_with_another_copy_of_an_input_is_refused(
    small_inputs, tmp_path, name, file, change, message
):
    load, save = (sp.load_npz, sp.save_npz) if name == "sparse" else (np.load, np.save)
    save(tmp_path / file, change(load(small_inputs / file)))
    words, output = command(name, small_inputs, tmp_path, "cpu")
    stale = f"sys.argv[3] = {str(tmp_path / file)!r}"
    done = on_ranks(2, words, program=with_trouble(1, stale))
    assert done.returncode == 2
    assert message in done.stderr
    assert not output.exists()


def test_bad_input_is_reported_once(tmp_path):
    done = on_ranks(
        3, ["sparse", "multiply", str(tmp_path / "none.mtx"), "-o", str(tmp_path / "c.npz")]
    )
    assert done.returncode == 2
    assert done.stderr.count("none.mtx") == 1
