"""Small input files of MC-GPU, whose right results follow from Beer and Lambert's law."""

import gzip

import numpy as np

MU = 0.2  # cm²/g, nearly all of it absorption
EV = 50e3

_SETTINGS = {"histories": "1e5", "seed": "7", "gpu": "0", "threads": "128", "per_thread": "150"}
_SOURCE = {"spectrum": "line.spc", "source": "2 -48 2", "direction": "0 1 0", "apertures": "-1 -1"}
_DETECTOR = {"image": "image.dat", "pixels": "4 6", "size": "4 6", "distance": "100"}
_DOSE = {
    "material_dose": "YES",
    "voxel_dose": "YES",
    "dose": "dose.dat",
    "region_x": "1 2",
    "region_y": "1 1",
    "region_z": "1 2",
}
_SECTIONS = {
    "1.3": {
        "SIMULATION CONFIG v.2009-05-12": _SETTINGS,
        "SOURCE v.2011-07-12": _SOURCE,
        "IMAGE DETECTOR v.2009-12-02": _DETECTOR,
        "CT SCAN TRAJECTORY v.2011-10-25": {
            "views": "1",
            "step": "90",
            "interest": "0 3600",
            "radius": "50",
            "rise": "0",
        },
        "DOSE DEPOSITION v.2012-12-12": _DOSE,
        "VOXELIZED GEOMETRY FILE v.2009-11-30": {"phantom": "box.vox"},
        "MATERIAL FILE LIST v.2009-11-30": {"materials": "a.mcgpu\na.mcgpu"},
    },
    "1.5b": {
        "SIMULATION CONFIG v.2009-05-12": _SETTINGS,
        "SOURCE v.2016-12-02": _SOURCE | {"euler": "0 0 0", "spot": "0", "blur": "0", "half": "NO"},
        "IMAGE DETECTOR v.2017-06-20": _DETECTOR
        | {
            "offset": "0 0",
            "thickness": "0",
            "path": "0",
            "fluorescence": "0 0 0 0",
            "gain": "0 0",
            "noise": "0",
            "cover": "0 1",
            "grid": "0",
            "grid_paths": "0.001 1e9",
            "orientation": "0",
        },
        "TOMOGRAPHIC TRAJECTORY v.2016-12-02": {
            "views": "1",
            "radius": "50",
            "step": "90",
            "start": "0",
            "axis": "0 0 1",
            "rise": "0",
            "fixed": "NO",
            "combined": "NO",
        },
        "DOSE DEPOSITION v.2012-12-12": _DOSE,
        "VOXELIZED GEOMETRY FILE v.2017-07-26": {
            "phantom": "box.raw",
            "corner": "0 0 0",
            "counts": "2 1 2",
            "voxel": "2 4 2",
            "tree": "1 1 1",
        },
        "MATERIAL FILE LIST v.2020-03-03": {
            "materials": "a.mcgpu density=0.5 voxelId=0\na.mcgpu voxelId=29,200"
        },
    },
}

LABELS = np.array([[[1, 2]], [[2, 2]]])
DENSITIES = np.array([[[0.5, 1.0]], [[1.5, 2.0]]])


def write(path, content):
    data = content if isinstance(content, bytes) else content.encode()
    path.write_bytes(gzip.compress(data, 1) if path.suffix == ".gz" else data)


def material_text(rows=3):
    """Of nominal density 2, with a row each 5 eV or, if there are few, up to 120 keV."""
    energies = 5e3 + np.arange(rows) * (5 if rows > 1000 else 115e3 / (rows - 1))
    path = 1 / (2 * MU)
    return "".join(
        [
            f"#[NOMINAL DENSITY (g/cm^3)]\n# 2.0\n#[NUMBER OF DATA VALUES]\n# {rows}\n#[PATHS]\n",
            *(f"{energy} 1e12 1e12 {path} {path} 1\n" for energy in energies),
            "#[DATA VALUES]\n# 2\n0 0 0 0 1 2\n100 1 0 0 1 2\n",
            "#[NUMBER OF SHELLS]\n# 1\n10 14 70 0 30\n",
        ]
    )


def vox_text(labels=LABELS, densities=DENSITIES):
    """A cube of 4 cm."""
    counts = labels.shape[::-1]
    return "".join(
        [
            "[SECTION VOXELS HEADER v.2008-04-13]\n",
            "{} {} {}  VOXELS\n{} {} {}  SIZE\n".format(*counts, *(4 / n for n in counts)),
            "1\n2\n0\n[END OF VXH SECTION]\n",
            *map("{} {}\n".format, labels.ravel().tolist(), densities.ravel().tolist()),
        ]
    )


def write_input(folder, version="1.3", **changes):
    """Each line is commented with its name here. A change to None leaves it out."""
    lines = []
    for heading, values in _SECTIONS[version].items():
        lines.append(f"#[SECTION {heading}]")
        values = {name: changes.pop(name, value) for name, value in values.items()}
        lines += [f"{value}  # {name}" for name, value in values.items() if value is not None]
    assert not changes
    write(folder / "run.in", "\n".join(lines) + "\n")
    return folder / "run.in"


def write_named_files(folder):
    write(folder / "line.spc", f"{EV} 1\n{EV} -1\n")
    write(folder / "a.mcgpu.gz", material_text())
    write(folder / "box.vox", vox_text())
    write(folder / "box.raw.gz", bytes([0, 29, 200, 29]))


def line_of(path, name):
    lines = path.read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"# {name}"))
