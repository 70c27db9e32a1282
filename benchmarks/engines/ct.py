"""Cone-beam projection and reconstruction, from a host array to a host array."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

import anysize
from anysize import ct
from engines import ct_files
from harness import OURS, Row, Settings, clean_gpu, guarded, median_seconds, require, timed
from workloads.ct import CASES as SCANS
from workloads.ct import Scan, ellipsoids, line_integrals, phantom, rays

CASES = [
    "cone512",
    "cone1024",
    "parallel1024",
    "helix",
    "cone1024-files",
    "parallel2048-files",
    "cpu-cone256",
    "cpu-files",
]

_GPU = "Host array to host array, s"
_CPU = "FDK on the CPU, s"
_ACCURACY = "Error against the phantom (RMSE) or the exact integrals (relative L2)"
_PEERS = ("TIGRE", "ASTRA", "LEAP")
# The peers' seconds, in that order, and the target.
_RECORDS: dict[str, tuple[tuple[float | None, ...], float]] = {
    "cone512 forward": ((0.63, 0.380, 0.67), 0.17),
    "cone512 back": ((0.71, 0.324, 0.293), 0.14),
    "cone512 FDK": ((5.56, 0.390, 0.344), 0.16),
    "cone512 CGLS x 5": ((22.2, 3.13, None), 0.85),
    "cone512 TV x 20": ((0.58, None, None), 0.12),
    "cone1024 FDK": ((8.4, 5.95, 5.89), 1.3),
    "cone1024 FDK, 2 GiB": ((None, None, None), 3.0),
}
_FDK_ERRORS = {"cone512": 0.03323, "cone1024": 0.02459}

Volume = NDArray[np.float32]


def geometry_of(scan: Scan) -> ct.Geometry:
    return ct.Geometry(
        mode="parallel" if scan.parallel else "cone",
        DSO=scan.dso,
        DSD=scan.dsd,
        nVoxel=scan.n_voxel,
        dVoxel=scan.d_voxel,
        nDetector=scan.n_detector,
        dDetector=scan.d_detector,
        offOrigin=scan.off_origin,
        offDetector=scan.off_detector,
        angles=scan.angles,
    )


def _relative(found: Volume, expected: Volume) -> float:
    squares = sum(float(np.vdot(a - b, a - b)) for a, b in zip(found, expected, strict=True))
    return float(np.sqrt(squares / sum(float(np.vdot(b, b)) for b in expected)))


def _rmse(volume: Volume, scan: Scan) -> float:
    n = scan.n_voxel[0]
    slices, centres = slice(n // 64, None, n // 32), np.arange(n) - (n - 1) / 2
    inside = np.hypot(centres, centres[:, None]) < n / 2 - 1
    return float(np.sqrt(np.mean((volume[slices] - phantom(scan, slices))[:, inside] ** 2)))


def _views_on_gpu(cupy: Any, scan: Scan) -> Iterator[Any]:
    """The workload's `line_integrals`, which take NumPy too long at these sizes."""
    chords = cupy.ElementwiseKernel(
        "float64 px, float64 py, float64 pz, float64 dx, float64 dy, float64 dz, raw float64 e",
        "float32 total",
        """
        double sum = 0;
        for (int k = 0; k < e.size(); k += 13) {
            double pp = 0, pd = 0, dd = 0;
            for (int row = k + 4; row < k + 13; row += 3) {
                double p = e[row] * px + e[row + 1] * py + e[row + 2] * pz - e[k + (row - k) / 3];
                double d = e[row] * dx + e[row + 1] * dy + e[row + 2] * dz;
                pp += p * p, pd += p * d, dd += d * d;
            }
            sum += 2 * e[k] * sqrt(max(1 - pp + pd * pd / dd, 0.0) / dd);
        }
        total = sum;
        """,
    )
    first_view = [cupy.asarray(part[..., axis]) for part in rays(scan, 0) for axis in range(3)]
    shapes = ellipsoids(scan)
    for view, angle in enumerate(scan.angles):
        cos, sin = np.cos(angle), np.sin(angle)
        turn = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
        table = [[density, *(m @ centre), *(m @ turn).ravel()] for density, centre, m in shapes]
        image = chords(*first_view, cupy.asarray(table).ravel())
        if view == scan.views // 7:
            error = _relative(image.get(), line_integrals(scan, [view])[0])
            require(error < 1e-5, "The integrals are wrong.")
        yield image


def _integrals_on_gpu(cupy: Any, scan: Scan) -> Volume:
    result = np.empty((scan.views, *scan.n_detector), np.float32)
    for view, image in zip(result, _views_on_gpu(cupy, scan), strict=True):
        image.get(out=view)
    return result


def _timed_row(case: str, work: Callable[[], object]) -> Row:
    peers, target = _RECORDS[case]
    recorded = {name: time for name, time in zip(_PEERS, peers, strict=True) if time is not None}
    row = Row(_GPU, case, {OURS: median_seconds(timed(work))}, recorded, at_most=target)
    report = anysize.last_run()
    return dataclasses.replace(row, note=f"{report.tiles} tiles, {report.peak_bytes >> 20} MiB")


def _cone512(cupy: Any, gpu: str, seed: int) -> Iterator[Row]:
    scan = SCANS["cone512"]
    geometry, truth, exact = geometry_of(scan), phantom(scan), _integrals_on_gpu(cupy, scan)
    volume, views = np.zeros_like(truth), np.zeros_like(exact)
    job: dict[str, Any] = {"device": gpu, "out": volume}

    yield _timed_row("cone512 forward", lambda: ct.project(truth, geometry, device=gpu, out=views))
    yield Row(_ACCURACY, "cone512 forward", {OURS: _relative(views, exact)}, at_most=0.012)

    row = _timed_row("cone512 back", lambda: ct.backproject(exact, geometry, **job))
    sides = [np.einsum("ijk,ijk", *pair, dtype=float) for pair in ((volume, truth), (views, exact))]
    require(abs(sides[0] / sides[1] - 1) < 0.01, "Back projection is far from the transpose.")
    yield row

    yield _timed_row("cone512 FDK", lambda: ct.reconstruct(exact, geometry, **job))
    error = _rmse(volume, scan)
    yield Row(_ACCURACY, "cone512 FDK", {OURS: error}, at_most=1.02 * _FDK_ERRORS["cone512"])

    yield _timed_row(
        "cone512 CGLS x 5", lambda: ct.reconstruct(exact, geometry, "cgls", iterations=5, **job)
    )
    yield Row(_ACCURACY, "cone512 CGLS x 5", {OURS: _rmse(volume, scan)}, at_most=0.11)

    noisy = (
        truth + np.float32(0.1) * cupy.random.default_rng(0).standard_normal(truth.shape, "f").get()
    )
    row = _timed_row("cone512 TV x 20", lambda: ct.denoise_tv(noisy, 20, **job))
    require(_rmse(volume, scan) < 0.8 * _rmse(noisy, scan), "TV did not remove the noise.")
    yield row


def _cone1024(cupy: Any, gpu: str) -> Iterator[Row]:
    scan = SCANS["cone1024"]
    geometry, exact = geometry_of(scan), _integrals_on_gpu(cupy, scan)
    for case, memory in (("cone1024 FDK", None), ("cone1024 FDK, 2 GiB", "2GiB")):
        # Results are kept, so that each is new memory and freeing one is not timed.
        volumes: list[Volume] = []

        def work(memory: str | None = memory, volumes: list[Volume] = volumes) -> None:
            volumes.append(ct.reconstruct(exact, geometry, device=gpu, memory=memory))

        yield _timed_row(case, work)
        error = _rmse(volumes[-1], scan)
        yield Row(_ACCURACY, case, {OURS: error}, at_most=1.02 * _FDK_ERRORS["cone1024"])


def _parallel(cupy: Any, gpu: str) -> Iterator[Row]:
    scan = dataclasses.replace(
        SCANS["cone1024"], parallel=True, d_detector=SCANS["cone1024"].d_voxel[:2]
    )
    geometry, volume = geometry_of(scan), np.zeros(scan.n_voxel, np.float32)
    exact = _integrals_on_gpu(cupy, scan)
    times, errors = {}, {}
    for name, fourier in (OURS, None), ("Back projection", False):
        work = functools.partial(
            ct.reconstruct, exact, geometry, fourier=fourier, device=gpu, out=volume
        )
        times[name], errors[name] = median_seconds(timed(work)), _rmse(volume, scan)
    require(max(errors.values()) < 0.03, f"A volume is far from the phantom: {errors}.")
    yield Row(_GPU, "parallel1024", times, at_most=times["Back projection"])
    yield Row(_ACCURACY, "parallel1024", errors, at_most=1.05 * errors["Back projection"])


def _helix(gpu: str) -> Iterator[Row]:
    """A clinical scanner's 64 rows, round a water cylinder."""
    for pitch in 0.5, 1.375:
        feed = pitch * 40
        turns = np.arange(int(240 / feed * 720)) / 720
        geometry = ct.Geometry(
            DSO=570,
            DSD=1040,
            nVoxel=(256, 512, 512),
            dVoxel=0.625,
            nDetector=(64, 720),
            dDetector=0.625 * 1040 / 570 * np.array([1, 0.8]),
            angles=2 * np.pi * turns,
            offOrigin=np.outer(turns * feed - 120, [1, 0, 0]),
        )
        v, u = np.ogrid[-31.5:32, -359.5:360]
        v, u = v * geometry.dDetector[0], u * geometry.dDetector[1]
        level = np.hypot(1040, u)
        chord = 2 * np.sqrt(np.maximum(150**2 - (570 * u / level) ** 2, 0)) * np.hypot(1, v / level)
        views = np.tile(np.float32(0.02) * chord.astype(np.float32), (len(turns), 1, 1))
        volume = np.zeros((256, 512, 512), np.float32)
        work = functools.partial(ct.reconstruct, views, geometry, device=gpu, out=volume)
        seconds = median_seconds(timed(work))
        require(abs(volume[:, 106:406, 106:406] / 0.02 - 1).max() < 0.03, "Water is over 3% off.")
        yield Row(_GPU, f"helix of pitch {pitch}", {OURS: seconds})


def _on_cpu() -> Iterator[Row]:
    scan = SCANS["cone256"]
    geometry = geometry_of(scan)
    views = ct.project(phantom(scan), geometry)
    volume = np.zeros(scan.n_voxel, np.float32)
    work = timed(lambda: ct.reconstruct(views, geometry, device="cpu", out=volume))
    seconds = median_seconds(work, warm=True)
    require(_rmse(volume, scan) < 0.06, "The volume is far from the phantom.")
    yield Row(_CPU, "cone256", {OURS: seconds}, at_most=20)


def run(settings: Settings) -> Iterator[Row]:
    cases = settings.only or CASES
    if (gpu := settings.gpu) and "cone512" in cases:
        yield from guarded(_GPU, "cone512", _cone512(clean_gpu(gpu), gpu, settings.seed))
    if gpu and "cone1024" in cases:
        yield from guarded(_GPU, "cone1024", _cone1024(clean_gpu(gpu), gpu))
    if gpu and "parallel1024" in cases:
        yield from guarded(_GPU, "parallel1024", _parallel(clean_gpu(gpu), gpu))
    if gpu and "helix" in cases:
        yield from guarded(_GPU, "helix", _helix(gpu))
    if "cpu-cone256" in cases:
        yield from guarded(_CPU, "cone256", _on_cpu())
    for case, scan in ct_files.SCANS.items():
        if case in cases and (device := "cpu" if case == "cpu-files" else gpu):
            xp = np if device == "cpu" else clean_gpu(device)
            exact = line_integrals(scan) if device == "cpu" else _views_on_gpu(xp, scan)
            counts = ct_files.counts_of(exact, xp, settings.seed)
            rows = ct_files.run(
                case, geometry_of(scan), counts, _rmse, device, settings.inputs, settings.seed
            )
            yield from guarded(ct_files.TABLE, case, rows)
