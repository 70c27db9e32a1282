"""Nikon's and Bruker SkyScan's folders, with the signs that TIGRE's loaders give them."""

import math
import os
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from anysize._errors import InvalidInput
from anysize._io.blame import blamed_on
from anysize._io.limits import lines_of, read_text
from anysize.ct._files import tiff
from anysize.ct._files.stack import RawScan, Stack
from anysize.ct._geometry import Geometry

# The two ways to a SkyScan's pixel size agree within this share in most logs.
_PIXEL_TOLERANCE = 0.02
_ANGLE_SEPARATOR = re.compile(r":? *\t *| *[:;] *| +")


def _lines(path: Path) -> list[str]:
    with blamed_on(path):
        return lines_of(read_text(path))


def _to_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


class _Settings:
    """Lines of key=value under [sections]. Case and spaces in names do not matter."""

    def __init__(self, path: Path, *sections: str) -> None:
        self.path = path
        self._values: dict[str, str] = {}
        section = ""
        for line in map(str.strip, _lines(path)):
            if line.startswith("["):
                section = line[1:].partition("]")[0].strip().lower()
            elif section in sections and "=" in line:
                key, _, value = line.partition("=")
                self._values.setdefault(self._fold(key), value.strip())

    @staticmethod
    def _fold(key: str) -> str:
        return "".join(key.lower().split())

    def text(self, key: str) -> str:
        return self._values.get(self._fold(key), "")

    def number(self, key: str, default: float | None = None) -> float:
        if not self.text(key):
            if default is None:
                raise InvalidInput(f"'{self.path}' does not give '{key}'. Add that line.")
            return default
        if not math.isfinite(value := _to_number(self.text(key))):
            raise InvalidInput(
                f"'{self.path}' has '{key}={self.text(key)}'. Give a number, with a decimal point."
            )
        return value

    def positive(self, key: str, default: float | None = None) -> float:
        if (value := self.number(key, default)) <= 0:
            raise InvalidInput(f"'{self.path}' has '{key}={value:g}'. Give a number above 0.")
        return value

    def count(self, key: str, default: int | None = None) -> int:
        if (value := self.positive(key, default)) % 1:
            raise InvalidInput(f"'{self.path}' has '{key}={value:g}'. Give a whole number.")
        return int(value)


def _series(settings: _Settings, folder: Path, prefix: str) -> list[Path]:
    """The images that the settings name or, if they were renamed, the folder's only series."""
    paths = tiff.numbered(folder, prefix)
    others = [paths for paths in tiff.series_in(folder).values() if len(paths) > 1]
    if not paths and len(others) != 1:
        raise InvalidInput(
            f"'{settings.path}' names the images '{prefix}NUMBER.tif', and '{folder}' has none."
        )
    paths = paths or others[0]
    tiff.require_no_gap(paths)
    return paths


def _wrong_count(settings: _Settings, key: str, paths: list[Path]) -> InvalidInput:
    return InvalidInput(
        f"'{settings.path}' has '{key}={settings.text(key)}', and there are {len(paths)} images, "
        f"from '{paths[0].name}' to '{paths[-1].name}'. Restore the missing ones, or correct it."
    )


def _images(settings: _Settings, paths: list[Path], rows_key: str, columns_key: str) -> Stack:
    images = tiff.read_tiffs(paths)
    rows, columns = images.shape[1:]
    stated = settings.count(rows_key, rows), settings.count(columns_key, columns)
    if stated != (rows, columns):
        raise InvalidInput(
            f"'{settings.path}' gives {stated[0]} rows of {stated[1]} pixels, and '{paths[0]}' has "
            f"{rows} of {columns}."
        )
    return images


def _listed_degrees(path: Path) -> NDArray[np.float64]:
    """After a header, each line has a projection's number, its angle, and perhaps a time."""
    degrees: dict[float, float] = {}
    for place, line in enumerate(_lines(path), 1):
        text = line.replace('"', "").strip()
        number, angle, *_ = *map(_to_number, _ANGLE_SEPARATOR.split(text, 2)[:2]), math.nan
        if not text or not (degrees or number in (0, 1)):
            continue
        expected = next(reversed(degrees)) + 1 if degrees else number
        if number != expected or not math.isfinite(angle):
            raise InvalidInput(
                f"Line {place} of '{path}' is {line.strip()!r}. Give the projection's number, "
                f"{expected:g}, then its angle with a decimal point."
            )
        degrees[number] = angle
    return np.array(list(degrees.values()))


def _nikon_angles(settings: _Settings, name: str, views: int) -> NDArray[np.float64]:
    for ending, sign in (".ang", 1), ("_ctdata.txt", -1):
        paths = tiff.files_in(settings.path.parent, ending)
        paths = [path for path in paths if path.name.lower() == name.lower() + ending] or paths
        if len(paths) > 1:
            raise InvalidInput(
                f"'{paths[0]}' and '{paths[1].name}' both list angles. Move one away."
            )
        if paths:
            degrees = _listed_degrees(paths[0])
            if len(degrees) not in (views, views + 1):
                raise InvalidInput(
                    f"'{paths[0]}' lists {len(degrees)} angles, and '{settings.path.name}' has "
                    f"{views} projections. Each line needs a number, counting from 1, then an "
                    "angle with a decimal point."
                )
            return sign * np.radians(degrees[:views])
    start, step = settings.number("InitialAngle", 0), settings.number("AngularStep")
    return -np.radians(start + step * np.arange(views, dtype=np.float64))


def read_nikon(path: Path) -> RawScan:
    settings = _Settings(path, "xtekct")
    views = settings.count("Projections")
    if settings.text("Units").lower() not in ("", "mm"):
        raise InvalidInput(f"'{path}' has 'Units={settings.text('Units')}'. Give lengths in mm.")
    name = settings.text("InputName") or settings.text("Name") or path.stem
    cor = -settings.number("CentreOfRotationTop", settings.number("ObjectOffsetX", 0))
    white = settings.positive("WhiteLevel")
    inner = path.parent / settings.text("InputFolderName").replace("\\", "/")
    folder = inner if os.path.isdir(inner) else path.parent  # noqa: PTH112  any name is safe
    paths = _series(settings, folder, name + (settings.text("InputSeparator") or "_"))
    if len(paths) not in (views, views + 1):  # the last may repeat the first
        raise _wrong_count(settings, "Projections", paths)
    # Only now is the count of views known to be true.
    geometry = Geometry(
        DSO=settings.positive("SrcToObject"),
        DSD=settings.positive("SrcToDetector"),
        nVoxel=[settings.count(f"Voxels{axis}") for axis in "ZYX"],
        dVoxel=[settings.positive(f"VoxelSize{axis}") for axis in "ZYX"],
        nDetector=[settings.count(f"DetectorPixels{axis}") for axis in "YX"],
        dDetector=[settings.positive(f"DetectorPixelSize{axis}") for axis in "YX"],
        offDetector=[settings.number(f"DetectorOffset{axis}", 0) for axis in "YX"],
        COR=cor,
        angles=_nikon_angles(settings, name, views),
    )
    images = _images(settings, paths[:views], "DetectorPixelsY", "DetectorPixelsX")
    unused = [key for key in ("ObjectRoll", "ObjectTilt") if settings.number(key, 0)]
    notes = [f"{key} is not applied." for key in unused]
    return RawScan("Nikon", images, geometry, white, has_centre=cor != 0, notes=notes)


def _skyscan_settings(path: Path) -> _Settings:
    return _Settings(path, "system", "acquisition")


def _skyscan_prefix(settings: _Settings) -> str:
    return settings.text("Filename Prefix") or settings.path.stem


def skyscan_logs(folder: Path) -> list[Path]:
    """One log for each scan. Reconstruction leaves copies under longer names."""
    logs: dict[str, Path] = {}
    for path in sorted(tiff.files_in(folder, ".log"), key=lambda path: len(path.name)):
        with suppress(InvalidInput):  # Another program's log may be past the limits.
            if (settings := _skyscan_settings(path)).text("Object to Source (mm)"):
                logs.setdefault(_skyscan_prefix(settings), path)
    with_images = [path for prefix, path in logs.items() if tiff.numbered(folder, prefix)]
    return with_images or list(logs.values())


def _skyscan_voxel(settings: _Settings, magnification: float, notes: list[str]) -> float:
    """In mm. The size at the axis is calibrated, so it outranks the camera's own."""
    binning = _to_number(settings.text("Camera binning").lower().partition("x")[0])
    camera = settings.number("Camera Pixel Size (um)", 0) / magnification
    camera *= binning if binning > 0 else 1
    voxel = settings.positive("Image Pixel Size (um)", camera or None)
    if camera and abs(camera / voxel - 1) > _PIXEL_TOLERANCE:
        notes.append(
            f"The log's image pixel, {voxel:g} um, is used. Its camera's would give {camera:g} um."
        )
    return voxel / 1000


def read_skyscan(path: Path, with_geometry: bool) -> RawScan:
    settings = _skyscan_settings(path)
    dso, dsd = (settings.positive(f"{part} to Source (mm)") for part in ("Object", "Camera"))
    trajectory = settings.text("Scanning Trajectory")
    if with_geometry and trajectory.upper() not in ("", "ROUND"):
        raise InvalidInput(f"'{path}' has the trajectory {trajectory}. Give a --geometry file.")
    notes: list[str] = []
    voxel = _skyscan_voxel(settings, dsd / dso, notes)
    step = settings.number("Rotation Step (deg)")
    step *= -1 if settings.text("Rotation Direction").upper() == "CW" else 1
    paths = _series(settings, path.parent, _skyscan_prefix(settings))
    missing = settings.count("Number of Files") - len(paths)
    if missing not in (0, 1):
        raise _wrong_count(settings, "Number of Files", paths)
    if missing and not tiff.files_in(path.parent, "_arc.tif"):  # a preview, which it may count
        notes.append(f"The log counts one file more than '{paths[0].name}' to '{paths[-1].name}'.")
    images = _images(settings, paths, "Number of Rows", "Number of Columns")
    rows, columns = images.shape[1:]
    # Lines are counted from the bottom of the image.
    height = voxel * (settings.number("Optical Axis (line)", rows / 2) - rows / 2)
    geometry = Geometry(
        DSO=dso,
        DSD=dsd,
        nVoxel=(rows, columns, columns),
        dVoxel=(voxel,) * 3,
        offOrigin=(height, 0, 0),
        nDetector=(rows, columns),
        dDetector=(voxel * dsd / dso,) * 2,
        offDetector=(height * dsd / dso, 0),
        angles=np.radians(step * np.arange(len(images))),
    )
    full_scale = 2 ** min(settings.count("Depth (bits)", 8 * images.dtype.itemsize), 32)
    white = settings.positive("Reference Intensity", full_scale)
    return RawScan("SkyScan", images, geometry, white, has_volume=False, notes=notes)
