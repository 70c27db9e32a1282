import copy
import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from anysize import InvalidInput, ct
from ct_support import random_geometry
from engines.ct import geometry_of
from workloads.ct import CASES, rays

BASE = {
    "DSO": 100,
    "DSD": 150,
    "nVoxel": (4, 5, 6),
    "dVoxel": 1,
    "nDetector": (7, 8),
    "dDetector": (2, 1.5),
    "angles": [0, 1, 2],
}


def test_vectors_reach_the_workloads_pixels():
    scan = CASES["asymmetric"]
    vectors = geometry_of(scan).vectors()
    pixels, directions = rays(scan, scan.angles[5])
    corner = vectors.detector[5] - 23.5 * vectors.v[5] + 35.5 * vectors.u[5]
    assert_allclose(corner + scan.off_origin[::-1], pixels[0, -1])
    ray = corner - vectors.source[5]
    assert_allclose(ray / np.linalg.norm(ray), directions[0, -1])


def test_sizes_follow_from_one_another():
    geometry = ct.Geometry(**BASE | {"dVoxel": None, "sVoxel": (8, 5, 3)})
    assert geometry.dVoxel.tolist() == [2, 1, 0.5]
    assert geometry.sDetector.tolist() == [14, 12]
    assert geometry.replace(nVoxel=(8, 5, 6)).sVoxel.tolist() == [16, 5, 3]
    assert geometry.replace(sVoxel=12).dVoxel.tolist() == [3, 2.4, 2]
    with pytest.raises(AttributeError, match=r"replace\(DSO="):
        geometry.DSO = 5
    with pytest.raises(ValueError, match="read-only"):
        geometry.offOrigin[0] = 5


@pytest.mark.parametrize("seed", range(8))
def test_json_and_copies_keep_every_digit(seed, tmp_path):
    geometry = random_geometry(np.random.default_rng(seed))
    geometry.save(tmp_path / "g.json")
    assert ct.Geometry.load(tmp_path / "g.json") == geometry == copy.deepcopy(geometry)
    assert geometry != geometry.replace(COR=9)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_as_typed(encoding, tmp_path):
    typed = json.dumps({name.upper(): value for name, value in BASE.items()} | {"Mode": "Cone"})
    (tmp_path / "g.json").write_text(f"\r\n{typed}\r\n", encoding)
    assert ct.Geometry.load(tmp_path / "g.json") == ct.Geometry(**BASE)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"DSO": 1,', "line 1"),
        ("[1]", "an object"),
        ('{"DSO": 1, "dso": 2}', "'DSO' twice"),
        ('{"version": 2}', "version is 2"),
        ('{"DSX": 2}', "no 'DSX'"),
        ("{}", "nVoxel is missing"),
    ],
)
def test_bad_json(text, cause, tmp_path):
    (tmp_path / "g.json").write_text(text)
    with pytest.raises(InvalidInput, match=f"g.json.*{cause}"):
        ct.Geometry.load(tmp_path / "g.json")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"angles": np.arange(360)}, "looks like degrees"),
        ({"angles": np.linspace(0, 180, 2000)}, "looks like degrees"),
        ({"angles": []}, "no angles"),
        ({"angles": [0, np.nan]}, "angles is .* at view 1"),
        ({"DSO": [100, 100, 2]}, "source is inside the volume.* view 2"),
        ({"DSO": None}, "DSO is missing"),
        ({"DSD": -1}, "above 0"),
        ({"COR": [1, 2]}, "COR has 2 entries, and there are 3 angles"),
        ({"offDetector": (1, 2, 3)}, r"offDetector has the shape \(3,\)"),
        ({"nVoxel": (4, 0, 6)}, "nVoxel"),
        ({"nVoxel": (4, 2.5, 6)}, "whole numbers"),
        ({"nDetector": (1, 10**6)}, "from 1 to 131072"),
        ({"dVoxel": (1, 0, 1)}, "dVoxel"),
        ({"dVoxel": "1"}, "not made of numbers"),
        ({"sVoxel": 9}, "sVoxel is not nVoxel times dVoxel"),
        ({"rotDetector": (0, 0, np.pi / 2)}, "edge-on"),
        ({"mode": "fan"}, "one detector row"),
        ({"mode": "pencil"}, "'cone', 'fan' or 'parallel'"),
    ],
)
def test_bad_geometries(changes, cause):
    with pytest.raises(InvalidInput, match=cause):
        ct.Geometry(**BASE | changes)


@pytest.mark.parametrize("mode", ["cone", "parallel"])
def test_it_draws_itself(mode, tmp_path):
    figure = ct.Geometry(**BASE, mode=mode).draw(tmp_path / "g.png", view=2)
    assert "Detector in view 2" in [text.get_text() for text in figure.axes[0].legend_.texts]
    assert (tmp_path / "g.png").read_bytes().startswith(b"\x89PNG")
