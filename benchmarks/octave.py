"""Times calls on 1 GiB from Octave and from Python, and Octave's growth in resident memory.

Run `./dev matlab` first. Each time is the least of several calls, in a process that has warmed up.
Each side checks its own result.
"""

import argparse
import math
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from anysize import ct, dense
from harness import require

_REPEATS = 5
_SETUP = r"""
peak = @() str2double(regexp(fileread('/proc/self/status'), 'VmHWM:\s*(\d+)', 'tokens'){1});
x = rand(2^21, 128, 'single'); w = rand(128, 4, 'single');
geo = defaultGeometry('nVoxel', [1024 512 512], 'nDetector', [256 256]);
v = reshape(x, 1024, 512, 512);
"""
# The central rays cross 256 mm of voxels whose mean is a half.
_CENTRAL = [128 / max(abs(math.cos(angle)), abs(math.sin(angle))) for angle in (1, 2, 3, 4)]
# Each call, and what must hold of its result.
_CALLS = {
    "multiply": ("anysize.dense.multiply(x, w, how{:})", "norm(y - x * w) < 1e-5 * norm(y)"),
    "knn": (
        "anysize.dense.knn(x, w', 5, how{:})",
        "isequal(y(1, :)', nthargout(2, @sort, sumsq(x - w(:, 1)', 2))(1:5))",
    ),
    "project": (
        "anysize.ct.project(v, geo, 1:4, how{:})",
        f"all(abs(mean(mean(y(125:132, 125:132, :)))(:)' ./ {_CENTRAL} - 1) < 0.02)",
    ),
}


def _in_python(device: str) -> dict[str, tuple[Callable[[], Any], Callable[[Any], object]]]:
    random = np.random.default_rng(0)
    x, w = (random.random(shape, np.float32).T for shape in ((128, 2**21), (4, 128)))
    shape, angles = (512, 512, 1024), [1, 2, 3, 4]
    geometry = ct.Geometry(
        DSO=1000,
        DSD=1536,
        nVoxel=shape,
        sVoxel=256,
        nDetector=(256, 256),
        sDetector=409.6,
        angles=angles,
    )
    return {
        "multiply": (lambda: dense.multiply(x, w, device=device), lambda y: np.allclose(y, x @ w)),
        "knn": (
            lambda: dense.knn(x, w.T, k=5, device=device),
            lambda y: np.array_equal(y.indices[0], ((x - w[:, 0]) ** 2).sum(1).argsort()[:5]),
        ),
        "project": (
            lambda: ct.project(x.T.reshape(shape), geometry, device=device),
            lambda y: np.allclose(y[:, 124:132, 124:132].mean((1, 2)), _CENTRAL, 0.02),
        ),
    }


def _seconds(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--toolbox", type=Path, default=Path(__file__).parents[1] / "build/matlab")
    arguments = parser.parse_args()
    print("| Call | Python, s | Octave, s | Octave's growth, MiB |\n|---|---:|---:|---:|")
    for name, (call, is_right) in _in_python(arguments.device).items():
        require(is_right(call()), f"The result of {name} is wrong.")
        timed, check = _CALLS[name]
        ours = min(_seconds(call) for _ in range(_REPEATS))
        script = f"""{_SETUP} how = {{'Device', '{arguments.device}'}}; before = peak();
            for i = 1:{_REPEATS}, clear y; tic; y = {timed}; taken(i) = toc; end
            fprintf('%.3f | %.0f', min(taken), (peak() - before) / 1024); assert({check});"""
        words = ["octave-cli", "--norc", "-q", "--path", str(arguments.toolbox), "--eval", script]
        print(f"| `{name}` | {ours:.3f} | {subprocess.check_output(words, text=True)} |")


if __name__ == "__main__":
    main()
