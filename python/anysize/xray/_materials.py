"""Materials from xraylib's data, or from MC-GPU's files."""

from __future__ import annotations

import difflib
import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anysize import _core
from anysize._checks import to_real
from anysize._errors import InvalidInput
from anysize._inputs import watching_files
from anysize._job import PathLike, to_path

LEAST_KEV, MOST_KEV = 1, 800  # of xraylib's cross sections
_STEP_EV = 5
_THIN_RATIO = 1.004  # of a scene's rows, between which lines are right to about 1e-4
_MC_IN_ATOMIC_UNITS = 137.036
_SHELLS = 29  # K to Q1, as xraylib numbers them
_VALENCE_EV = 10  # for a shell that xraylib has no edge for
_MOST_SHELLS = 30  # that every version of MC-GPU reads
_SHORT_NAMES = {
    "air": "Air, Dry (near sea level)",
    "water": "Water, Liquid",
    "adipose": "Adipose Tissue (ICRP)",
    "blood": "Blood (ICRP)",
    "bone": "Bone, Cortical (ICRP)",
    "lung": "Lung (ICRP)",
    "muscle": "Muscle, Skeletal",
    "soft tissue": "Tissue, Soft (ICRP)",
    "pmma": "Polymethyl Methacralate (Lucite, Perspex)",
}


def _looked_up(name: str) -> tuple[dict[int, float], float | None]:
    """Mass fractions by atomic number, and the density if that is known."""
    import xraylib

    names = {known.lower(): known for known in xraylib.GetCompoundDataNISTList()} | _SHORT_NAMES
    key = name.strip().lower().replace("_", " ")
    try:
        found = (
            xraylib.GetCompoundDataNISTByName(names[key])
            if key in names
            else xraylib.CompoundParser(name.strip())
        )
        elements = found["Elements"]
        alone = xraylib.ElementDensity(elements[0]) if len(elements) == 1 else None
    except ValueError:
        near = [n for n in names if key in n] or difflib.get_close_matches(key, names)
        advice = " or ".join(repr(names[n]) for n in near[:3]) or "'H2O' or 'Water, Liquid'"
        raise InvalidInput(
            f"{name!r} is neither a chemical formula nor a NIST name. Try {advice}."
        ) from None
    return dict(zip(elements, found["massFractions"], strict=True)), found.get("density", alone)


def _mixed(parts: Mapping[str, float]) -> dict[int, float]:
    weights = {str(name): to_real(part, f"The share of {name}") for name, part in parts.items()}
    total = sum(weights.values())
    if not 0 < total < math.inf or min(weights.values()) < 0:
        raise InvalidInput(f"The shares by mass are {weights}. Give numbers from 0 up, not all 0.")
    fractions: dict[int, float] = {}
    for name, weight in weights.items():
        for z, fraction in _looked_up(name)[0].items() if weight else ():
            fractions[z] = fractions.get(z, 0) + fraction * weight / total
    return fractions


@functools.lru_cache(maxsize=32)
def _coefficients(z: int, least_kev: float, steps: int) -> NDArray[np.float64]:
    """An element's Rayleigh, Compton and photoelectric cm²/g, with a row for each step."""
    import xraylib_np

    kev = np.minimum(least_kev + _STEP_EV * np.arange(steps + 1.0) / 1000, MOST_KEV)
    kinds = xraylib_np.CS_Rayl, xraylib_np.CS_Compt, xraylib_np.CS_Photo
    return np.column_stack([kind(np.array([z]), kev)[0] for kind in kinds])


def _thinned(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    """Without the rows that their neighbours imply. Those around an absorption edge stay."""
    bands = np.floor(np.log(rows[:, 0]) / math.log(_THIN_RATIO))
    edges = np.diff(rows[:, 3]) > 0
    kept = np.append(edges | (np.diff(bands) > 0), True) | np.insert(edges, 0, True)
    return rows.compress(kept, axis=0)


def _shells(atoms: dict[int, float]) -> NDArray[np.float64]:
    """Electrons, ionisation energy and profile. The shells nearest in energy are merged."""
    import xraylib

    def known(function: Any, *arguments: float) -> float:
        try:
            return float(function(*arguments))
        except ValueError:
            return 0

    rows = []
    for z, count in atoms.items():
        profile = 0.0
        for shell in range(_SHELLS):
            if electrons := known(xraylib.ElectronConfig, z, shell):
                profile = known(xraylib.ComptonProfile_Partial, z, shell, 0) or profile
                edge_ev = 1000 * known(xraylib.EdgeEnergy, z, shell) or _VALENCE_EV
                rows.append(np.array([count * electrons, edge_ev, _MC_IN_ATOMIC_UNITS * profile]))
    rows.sort(key=lambda row: row[1])
    while len(rows) > _MOST_SHELLS:
        i = int(np.argmin(np.diff(np.log([row[1] for row in rows]))))
        pair = np.array(rows[i : i + 2])
        rows[i : i + 2] = [np.array([pair[:, 0].sum(), *np.average(pair[:, 1:], 0, pair[:, 0])])]
    return np.array(rows)


class Material:
    """A formula such as "CaCO3", a NIST name such as "Water, Liquid", or a mapping from those to
    shares by mass. `density` is in g/cm³, and is needed unless it is a NIST name or an element.
    """

    def __init__(
        self,
        composition: str | Mapping[str, float],
        density: float | None = None,
        *,
        name: str | None = None,
    ) -> None:
        if isinstance(composition, Mapping):
            self._fractions, usual = _mixed(composition), None
            self.name = str(name or " + ".join(map(str, composition)))
        elif isinstance(composition, str) and composition.isprintable():
            self._fractions, usual = _looked_up(composition)
            self.name = str(name or composition)
        else:
            raise InvalidInput(f"A material is {composition!r}. Give a formula or a NIST name.")
        if max(self._fractions) > 98:
            raise InvalidInput(f"{self.name!r} has an element past californium, which has no data.")
        self._from_file: _core.XrayMaterial | None = None
        self._set_density(usual if density is None else density)

    def _set_density(self, density: float | None) -> None:
        if density is None:
            raise InvalidInput(f"The density of {self.name!r} is not known. Give it in g/cm³.")
        self.density = to_real(density, "density")
        if not 0 <= self.density < math.inf:
            raise InvalidInput(f"The density of {self.name!r} is {density}. Give g/cm³, from 0 up.")

    def __repr__(self) -> str:
        return f"<Material {self.name!r}, {self.density:g} g/cm³>"

    @staticmethod
    @watching_files
    def load(path: PathLike, density: float | None = None) -> Material:
        """Reads a `.mcgpu` file, plain or gzipped."""
        from anysize.xray._mcgpu import read_material

        file, material = to_path(path, "path"), object.__new__(Material)
        material.name, material._from_file = file.name, read_material(file)
        material._set_density(material._from_file.density if density is None else density)
        return material

    def save(self, path: PathLike, least_kev: float = 5, most_kev: float = 120) -> None:
        """Writes a `.mcgpu` file, gzipped if the name ends in `.gz`."""
        from anysize.xray._mcgpu import write_material

        write_material(self._tables(least_kev, most_kev), to_path(path, "path"))

    def _tables(self, least_kev: float, most_kev: float, thin: bool = False) -> _core.XrayMaterial:
        if self._from_file is not None:
            return self._from_file
        least_kev, most_kev = to_real(least_kev, "least_kev"), to_real(most_kev, "most_kev")
        if not LEAST_KEV <= least_kev < most_kev <= MOST_KEV:
            raise InvalidInput(
                f"The energies go from {least_kev:g} to {most_kev:g} keV, and xraylib's data from "
                f"{LEAST_KEV} to {MOST_KEV}. Give a rising range within that."
            )
        import xraylib

        steps = math.ceil(round(1000 * (most_kev - least_kev) / _STEP_EV, 6))
        energies_ev = 1000 * least_kev + _STEP_EV * np.arange(steps + 1.0)
        parts = (share * _coefficients(z, least_kev, steps) for z, share in self._fractions.items())
        rows = np.column_stack([energies_ev, sum(parts)])
        rows = _thinned(rows) if thin else rows
        atoms = {z: share / xraylib.AtomicWeight(z) for z, share in self._fractions.items()}
        atoms = {z: count / max(atoms.values()) for z, count in atoms.items()}

        def squared_form(x: float) -> float:
            return float(sum(count * xraylib.FF_Rayl(z, x) ** 2 for z, count in atoms.items()))

        return _core.XrayMaterial(self.name, self.density, rows, _shells(atoms), squared_form)
