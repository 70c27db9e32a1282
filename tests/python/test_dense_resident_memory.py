"""Files that are far larger than the host budget stay out of RAM, whatever their layout."""

import subprocess
import sys

import numpy as np
import pytest

from anysize import dense

PROGRAM = """
import sys
from anysize import dense
def peak(path):
    x = dense.load(path, host_memory="16MB")
    dense.knn(x, x[:1], 1, host_memory="16MB", device="cpu")
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
tiny = peak(sys.argv[1])
print(peak(sys.argv[2]) - tiny)
"""


def extra_resident_bytes(tiny, large):
    command = [sys.executable, "-c", PROGRAM, tiny, large]
    return 1024 * int(subprocess.run(command, capture_output=True, check=True).stdout)


def test_points_in_fortran_order(tmp_path):
    np.save(tmp_path / "tiny.npy", np.ones((100, 1000), np.float32))
    np.save(tmp_path / "large.npy", np.ones((40_000, 1000), np.float32, order="F"))
    assert extra_resident_bytes(tmp_path / "tiny.npy", tmp_path / "large.npy") < 80e6


@pytest.mark.parametrize("shape", [(3, 700_001), (70_001, 13), (5, 301, 403)])
def test_mapped_arrays_are_copied_exactly_in_any_order(tmp_path, shape):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    for order in "CF":
        np.save(tmp_path / "x.npy", np.asarray(x, order=order))
        mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
        for view in mapped, mapped.swapaxes(-1, -2), mapped[::-2, 1::3], mapped[1:2]:
            for name in ["y.npy", "y.fmat"][: 4 - len(shape)]:
                saved = dense.save(tmp_path / name, view, host_memory="1MiB")
                assert np.array_equal(dense.load(saved), view)


def test_many_small_tables(tmp_path):
    for part in range(100):
        (tmp_path / f"{part}.csv").write_text((",".join([str(part % 10)] * 500) + "\n") * 400)
    assert extra_resident_bytes(tmp_path / "0.csv", tmp_path / "*.csv") < 80e6
    for budget in None, 0:
        x = dense.load([tmp_path / "3.csv", tmp_path / "7.csv"], host_memory=budget)
        assert np.array_equal(x, np.repeat([3, 7], 400 * 500).reshape(800, 500))
