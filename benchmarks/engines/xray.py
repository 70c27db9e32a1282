"""MC-GPU's sample and a thorax radiograph: speed, and agreement with MC-GPU's own results.

The materials, the spectrum and the reference come from the folder that ANYSIZE_TEST_DATA names.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import anysize
from anysize import xray
from engines import xray_dose, xray_mcgpu15b, xray_scatter, xray_tg195, xray_tg195_ct
from harness import OURS, Row, Settings, guarded, median_seconds, require, timed
from workloads.xray import input_file, thorax, write_vox

CASES = ["6voxels", "thorax", "cpu-6voxels", "mcgpu15b", "tg195", "dose", "scatter"]

_SPEED = "Transport, millions of histories a second"
_OTHER = "The thorax"
_AGREEMENT = "Against MC-GPU: the largest difference, as a part of 0.3% or 3 standard errors"
_SAMPLE = "xray/SAMPLE_SIMULATION_simple_geometry/MC-GPU_v1.3_6voxels.in"
# MC-GPU's speed, and the target.
_RECORDS = {"6voxels": (680, 1400), "thorax": (400, 2200), "thorax_both_doses": (160, 1000)}


def differences(result: xray.Result, case: str, data: Path) -> dict[str, float]:
    """From MC-GPU's result for a case, as parts of what is allowed, and chi² for each pixel."""
    folder = data.parent / "reference"
    theirs = json.loads((folder / "xray_mcgpu.json").read_text())["cases"][case]
    pictures = np.load(folder / "xray_mcgpu.npz")
    both = np.sqrt(1 + result.histories[0] / theirs["histories"])  # their noise is like ours

    def worst(found: Any, errors: Any, expected: Any) -> float:
        allowed = np.maximum(0.003 * np.abs(expected), 3 * both * errors)
        return float(np.max(np.abs(found - expected) / allowed))

    images = result.images[0].astype(float)
    variances = result.image_uncertainty[0] ** 2 * (images > 0)  # an empty pixel's is only a bound
    pixel_cm2 = ((90 if case == "6voxels" else 57.6) / images.shape[1]) ** 2
    sums, errors = images.sum(axis=(1, 2)), np.sqrt(variances.sum(axis=(1, 2), dtype=float))
    found = {"image sums": worst(sums * pixel_cm2, errors * pixel_cm2, theirs["image_sums"])}
    if doses := [row["dose"] for row in theirs["dose_from_materials"]]:
        found["doses"] = worst(result.material_dose, result.material_dose_uncertainty, doses)
    if case == "6voxels":
        expected = pictures["6voxels_voxel_dose"]
        found["voxel doses"] = worst(result.dose, result.dose_uncertainty, expected)
    if f"{case}_image" in pictures:
        expected = pictures[f"{case}_image"]
        blocks = (4, expected.shape[1], -1, expected.shape[2], images.shape[2] // expected.shape[2])
        means, variances = (part.reshape(blocks).mean(axis=(2, 4)) for part in (images, variances))
        variances *= both**2 / blocks[-1] ** 2
        reached = means**2 > 20 * variances
        found["chi2"] = float(np.mean((means - expected)[reached] ** 2 / variances[reached]))
    return found


def _speed(case: str, path: Path, data: Path, **how: Any) -> Iterator[Row]:
    how["dose_scoring"] = "collisions"  # as MC-GPU does
    xray.simulate(path, 1e6, **how)
    result = xray.simulate(path, **how)
    rate = result.histories[0] / result.transport_seconds / 1e6
    peer, target = _RECORDS[case]
    yield Row(_SPEED, case, {OURS: rate}, {"MC-GPU": peer}, at_least=target)
    found = differences(result, case, data)
    note = f"chi² for each pixel {found.pop('chi2'):.2f}" if "chi2" in found else ""
    yield Row(_AGREEMENT, case, {OURS: max(found.values())}, at_most=1, note=note)


def _check_written(path: Path, data: Path) -> None:
    """The file has the total, and then the four images whose sums MC-GPU gave."""
    cases = json.loads((data.parent / "reference/xray_mcgpu.json").read_text())["cases"]
    sums = 57.6**2 * np.fromfile(path, np.float32).reshape(5, -1)[1:].mean(axis=1, dtype=float)
    is_close = np.allclose(sums, cases["thorax"]["image_sums"], 0.01)
    require(is_close, f"The written images sum to {sums}.")


def _thorax(data: Path, gpu: str, seed: int) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_vox(folder / "thorax.vox", *thorax())

        def written(case: str, **settings: Any) -> Path:
            (folder / f"{case}.in").write_text(input_file(case, data / "xray", **settings))
            return folder / f"{case}.in"

        plain = written("thorax")
        yield from _speed("thorax", plain, data, device=gpu, seed=seed)
        megabytes = anysize.last_run().counts["voxel_bytes"] / 1e6
        yield Row(_OTHER, "voxels on the GPU, MB", {OURS: megabytes}, {"MC-GPU": 134}, at_most=67)
        doses = written("thorax_both_doses", material_dose=True, voxel_dose=True)
        yield from _speed("thorax_both_doses", doses, data, device=gpu, seed=seed)

        words = ["xray", "run", str(plain), "-o", str(folder / "out"), "--device", gpu]
        command = [sys.executable, "-m", "anysize", *words]
        process = timed(lambda: subprocess.run(command, check=True, capture_output=True))
        seconds = median_seconds(process)
        _check_written(folder / "out/thorax_image.dat.raw", data)
        yield Row(_OTHER, "the whole process, s", {OURS: seconds}, {"MC-GPU": 9.7}, at_most=3.5)

        yield _forced(written("small", pixels=64), gpu, seed)


def _forced(path: Path, gpu: str, seed: int) -> Row:
    """Each image's mean squared error is taken against a long analog run, less that run's own."""

    def scatter(histories: float, scoring: Any, seed: int) -> tuple[Any, float, float]:
        result = xray.simulate(path, histories, scoring=scoring, device=gpu, seed=seed)
        variance = np.mean(np.sum(result.image_uncertainty[0, 1:] ** 2, axis=0), dtype=float)
        return (
            result.images[0, 1:].sum(axis=0, dtype=float),
            float(variance),
            result.transport_seconds,
        )

    reference, noise, _ = scatter(8e9, "analog", seed + 1)
    costs, honesty = [], []
    for scoring, histories in ("forced", 1e7), ("analog", 1e9):
        image, stated, _ = scatter(histories, scoring, seed)
        error = float(np.mean((image - reference) ** 2)) - noise
        require(
            abs(error / stated - 1) < 0.15, f"Its error is {error / stated:.2f} of that stated."
        )
        # So few histories are too quick to time, so the rate is that of more.
        more = 5 if scoring == "forced" else 1
        longer, _, seconds = scatter(more * histories, scoring, seed)
        bias = max(abs(own.sum() / reference.sum() - 1) for own in (image, longer))
        require(bias < 0.003, f"The {scoring} scatter is biased.")
        costs.append(error * seconds / more)
        honesty.append(f"{error / stated:.2f}")
    case = "forced over analog time, for one mean squared error"
    note = f"their errors are {' and '.join(honesty)} of those stated"
    return Row(_OTHER, case, {OURS: costs[0] / costs[1]}, at_most=0.1, note=note)


def _on_cpu(data: Path, seed: int) -> Iterator[Row]:
    result = xray.simulate(data / _SAMPLE, 2e7, seed=seed, device="cpu")
    found = differences(result, "6voxels", data)
    require(max(found.values()) < 1.3, f"It differs from MC-GPU's: {found}.")
    yield Row(_SPEED, "6voxels, CPU", {OURS: 20 / result.transport_seconds}, at_least=2)


def run(settings: Settings) -> Iterator[Row]:
    cases, gpu, seed = settings.only or CASES, settings.gpu, settings.seed
    if not os.environ.get("ANYSIZE_TEST_DATA"):
        yield Row(_SPEED, "all", failure="ANYSIZE_TEST_DATA is not set.")
        return
    data = Path(os.environ["ANYSIZE_TEST_DATA"]).resolve()
    if gpu and "6voxels" in cases:
        rows = _speed("6voxels", data / _SAMPLE, data, device=gpu, seed=seed)
        yield from guarded(_SPEED, "6voxels", rows)
    if gpu and "thorax" in cases:
        yield from guarded(_SPEED, "thorax", _thorax(data, gpu, seed))
    if "cpu-6voxels" in cases:
        yield from guarded(_SPEED, "6voxels, CPU", _on_cpu(data, seed))
    if gpu and "mcgpu15b" in cases:
        yield from guarded(xray_mcgpu15b.TABLE, "all", xray_mcgpu15b.run(data, gpu, seed))
    if gpu and "tg195" in cases:
        yield from guarded(xray_tg195.TABLE, "all", xray_tg195.run(data, gpu, seed))
        yield from guarded(xray_tg195.TABLE, "CT", xray_tg195_ct.run(data, gpu, seed))
    if "dose" in cases and (gpu or settings.only):
        yield from guarded(
            xray_dose.TABLE, "all", xray_dose.run(data, gpu or "cpu", seed, settings.inputs)
        )
    if "scatter" in cases and (gpu or settings.only):
        yield from guarded(xray_scatter.TABLE, "all", xray_scatter.run(data, gpu or "cpu", seed))
