"""A simulated scan, read from its file and reconstructed; then few noisy views, iteratively."""

import io
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from anysize import _core, ct
from anysize._demo import Trial, tight_budget
from anysize._job import Job, last_run
from anysize._pictures import PictureFile
from anysize._tensors import from_numpy
from anysize.ct._plots import central_slices

TITLE = "Cone-beam CT, checked against the phantom"

_SIDE = 64
_OPEN_BEAM = 50_000
# Per mm, at density 1.
_ATTENUATION = 0.02


def _geometry(views: int, cor: float = 0) -> ct.Geometry:
    return ct.Geometry(
        DSO=1000,
        DSD=1536,
        nVoxel=(_SIDE,) * 3,
        sVoxel=(256,) * 3,
        nDetector=(_SIDE + 8,) * 2,
        sDetector=(440,) * 2,
        angles=np.linspace(0, 2 * np.pi, views, endpoint=False),
        COR=cor,
    )


def run(folder: Path) -> Iterator[Trial]:
    truth = _ATTENUATION * ct.phantom(_SIDE)

    def trial(
        name: str,
        scan: tuple[Any, ct.Geometry],
        least: float,
        memory: int | None = None,
        **how: Any,
    ) -> Trial:
        volume = ct.reconstruct(*scan, name, **how, memory=memory)
        report, picture = last_run(), None if memory else folder / f"{name}.png"
        if picture:
            shown = from_numpy(volume), scan[1].dVoxel.tolist(), "mm", Job()
            PictureFile(picture).try_to_save(lambda: central_slices(*shown))
        correlation = ct.quality(volume, truth).cc
        result = f"CC {correlation:.3f}"
        return Trial(
            f"{name}, {scan[1].views} views", result, report, correlation > least, memory, picture
        )

    # The file's geometry leaves out that the axis is off centre, so that has to be found.
    counts = _OPEN_BEAM * np.exp(-ct.project(truth, _geometry(120, cor=7)))
    content = io.BytesIO()
    np.save(content, counts.round().astype(np.uint16))
    _core.OutputFile(folder / "scan.npy").commit(content.getvalue())
    _geometry(120).save(folder / "geometry.json")
    scan = ct.load(folder / "scan.npy", folder / "geometry.json", flat=_OPEN_BEAM, centre="auto")
    yield trial("fdk", scan, 0.85)
    yield trial("fdk", scan, 0.85, tight_budget(ct.reconstruct, *scan))

    few = _geometry(20)
    noisy = ct.add_noise(ct.project(truth, few), photons=10_000, scale=1), few
    baseline = ct.quality(ct.reconstruct(*noisy), truth).cc
    yield trial("cgls", noisy, baseline, iterations=10)
    yield trial("fista", noisy, baseline, iterations=25, tviter=5)


def next_step(folder: Path) -> str:
    scan, geometry, volume = (str(folder / n) for n in ("scan.npy", "geometry.json", "volume.tif"))
    words = ["reconstruct", scan, "--geometry", geometry, "--centre", "auto", "-o", volume]
    return shlex.join(["anysize", "ct", *words])
