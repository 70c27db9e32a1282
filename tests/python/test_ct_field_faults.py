"""Inputs on which users have seen TIGRE fail."""

import numpy as np
import pytest

import anysize
from anysize import ct
from ct_support import ITERATIVE, cards, counts, exact, rmse, scan_of, smooth_blobs
from dense_support import assert_close, assert_within, relative_error
from engines.ct import geometry_of

POCS = [name for name in ITERATIVE if "maxl2err" in ct.methods[name]]
GIB = 2**30


def planned(n_voxel, n_detector, views, method, **keywords):
    scan = scan_of(max(n_voxel), views, n_voxel=n_voxel, n_detector=n_detector)
    projections = np.broadcast_to(np.float32(0), (views, *n_detector))
    return anysize.plan(ct.reconstruct, projections, geometry_of(scan), method, **keywords)


@pytest.mark.parametrize("slices", [1, 2, 3, 4, 5])
def test_pocs_on_thin_volumes_over_several_devices(device, slices):
    geometry, _, views = exact(scan_of(12, 4, n_voxel=(slices, 12, 12)))
    for number, method in enumerate(POCS):
        how = {"iterations": 2, "tviter": 3, "device": device}
        whole = ct.reconstruct(views, geometry, method, **how)
        assert_close(
            ct.reconstruct(views, geometry, method, **how, like=cards(2 + number % 3)), whole
        )
        assert anysize.last_run().devices > 1


@pytest.mark.slow
@pytest.mark.gpu
def test_os_awasd_pocs_at_512_on_two_cards_with_watchdogs():
    """Its launches are timed on this card, and scaled to a P5000's 20 multiprocessors."""
    torch = pytest.importorskip("torch")
    geometry = geometry_of(scan_of(512, 100))
    truth = smooth_blobs(geometry)
    views = ct.project(truth, geometry)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        found = ct.reconstruct(views, geometry, "os_awasd_pocs", iterations=2, like=cards(2))
    assert relative_error(found, truth) < 0.2
    longest_ms = max(e.device_time for e in profile.events() if "anysize" in e.name) / 1000
    assert longest_ms * torch.cuda.get_device_properties(0).multi_processor_count / 20 < 100


@pytest.mark.parametrize("method", ["sirt", "cgls"])
@pytest.mark.parametrize("shape", [(32, 16, 16), (12, 32, 32), (4, 14, 18)])
def test_an_object_larger_than_the_volume(device, method, shape):
    geometry, truth, _ = exact(scan_of(32, 40, dso=400, dsd=500))
    views = ct.project(truth, geometry)
    inner = tuple(slice(16 - n // 2, 16 + n // 2) for n in shape)
    how = {"iterations": 12, "device": device}
    whole = ct.reconstruct(views, geometry, method, **how)[inner]
    small = geometry.replace(nVoxel=shape)
    found = ct.reconstruct(views, small, method, extend=True, **how)
    assert counts()["voxels_solved"] > np.prod(shape)
    for part in (np.s_[:], np.s_[[0, -1]], np.s_[:, [0, -1]]):
        assert rmse(found[part], truth[inner][part]) < 1.3 * rmse(whole[part], truth[inner][part])


ABOUT_Y = {"angles": np.outer(np.linspace(0, 2 * np.pi, 20, endpoint=False), [0, 1, 0])}
TURNED = [ABOUT_Y, ABOUT_Y | {"mode": "parallel"}, {"rotDetector": (np.pi / 2, 0, 0)}]


@pytest.mark.parametrize("changes", TURNED)
def test_a_larger_object_with_a_turned_orbit_or_detector(device, changes):
    geometry = geometry_of(scan_of(24, 20)).replace(**changes)
    truth = smooth_blobs(geometry)
    small = geometry.replace(nVoxel=(10, 10, 10))
    views = ct.project(truth, geometry)
    found = ct.reconstruct(views, small, "cgls", iterations=8, extend=True, device=device)
    assert counts()["voxels_solved"] < 2 * truth.size
    assert relative_error(found, truth[7:17, 7:17, 7:17]) < 0.15


@pytest.mark.parametrize("changes", [{}, *TURNED])
@pytest.mark.parametrize("noise", [0, 0.05])
def test_an_object_that_fits_is_not_extended(device, changes, noise):
    geometry = geometry_of(scan_of(24, 20, d_detector=(22, 22))).replace(**changes)
    views = ct.project(smooth_blobs(geometry), geometry)
    views = ct.add_noise(views, photons=None, sigma=noise * views.max())
    ct.reconstruct(views, geometry, "sirt", iterations=1, extend=True, device=device)
    assert counts()["voxels_solved"] == 24**3


def test_a_few_slices_of_a_long_helix_solve_few_voxels(device):
    sizes = {"nVoxel": (200, 12, 12), "nDetector": (8, 20), "dVoxel": 1, "dDetector": 1.5}
    rise = np.outer(np.linspace(-100, 100, 800), [1, 0, 0])
    geometry = ct.Geometry(DSO=100, DSD=150, angles=np.arange(800) * 0.35, offOrigin=rise, **sizes)
    truth = np.broadcast_to(np.outer(np.hanning(12), np.hanning(12)), (200, 12, 12))
    thin = geometry.replace(nVoxel=(2, 12, 12))
    views = ct.project(truth, geometry)
    found = ct.reconstruct(views, thin, "cgls", iterations=10, extend=True, device=device)
    assert counts()["voxels_solved"] < truth.size / 4
    assert relative_error(found, truth[:2]) < 0.05


@pytest.mark.parametrize(
    ("n_voxel", "views", "like"),
    [((3511, 1964, 1964), 102, ["rtx2070"]), ((2000,) * 3, 360, ["gtx1080ti"] * 4)],
)
def test_every_method_has_a_plan(n_voxel, views, like):
    for method in ct.methods:
        plan = planned(n_voxel, n_voxel[:2], views, method, like=like)
        assert plan.planned_bytes <= plan.budget_bytes <= 12 * GIB
        assert plan.devices == len(like) < plan.tiles


def test_a_laptop_needs_little_pinned_memory():
    how = {"like": "rtx3060-laptop", "host_memory": "2GiB"}
    plan = planned((2496, 3008, 3008), (2496, 3008), 1024, "fdk", **how)
    assert plan.planned_bytes <= 6 * GIB
    assert plan.host_bytes <= 2 * GIB


def test_a_scan_larger_than_ram_streams_from_and_to_disk(device, tmp_path):
    plan = planned((4096,) * 3, (4096, 4096), 3000, "fdk", like="rtx3090", host_memory="16GiB")
    assert plan.host_bytes <= 16 * GIB

    geometry, _, views = exact(scan_of(64, 90))
    np.save(tmp_path / "views.npy", (100 * views).astype(np.uint16))
    mapped = np.load(tmp_path / "views.npy", mmap_mode="r")
    out = np.lib.format.open_memmap(tmp_path / "volume.npy", "w+", np.float32, (64,) * 3)
    how = {"memory": "400KiB", "host_memory": "1MiB", "scratch": tmp_path}
    for method, count in ("fdk", None), ("cgls", 2):
        ct.reconstruct(mapped, geometry, method, iterations=count, out=out, device=device, **how)
        assert (anysize.last_run().disk_bytes > 0) == (method == "cgls")
        assert anysize.last_run().host_bytes <= 2**20
        assert_close(out, ct.reconstruct(mapped, geometry, method, iterations=count, device=device))


@pytest.mark.parametrize("method", ["fdk", "sirt", "ossart", "cgls", "mlem"])
@pytest.mark.parametrize("side", [-1, 1])
def test_a_detector_offset_by_42_percent_leaves_no_ring(device, method, side):
    sizes = {"n_voxel": (1, 96, 96), "n_detector": (1, 256), "off_detector": (0, side * 0.42 * 256)}
    geometry = geometry_of(scan_of(96, 120, d_detector=(4, 1), **sizes))
    radius = np.hypot(*np.ogrid[-47.5:48, -47.5:48])[None]
    views = ct.project(np.clip(40 - radius, 0, 1), geometry)
    count = None if method == "fdk" else 25
    volume = ct.reconstruct(views, geometry, method, iterations=count, device=device)
    assert counts()["wang_weights"] == 1
    rings = [volume[radius.astype(int) == ring].mean() for ring in range(30)]
    assert rings == pytest.approx([1] * 30, abs=0.02)


def test_a_long_axis_splits_to_the_texture_limit(device):
    sizes = {"n_voxel": (300, 5000, 20), "n_detector": (8, 600), "d_detector": (3, 0.7)}
    geometry = geometry_of(scan_of(5000, 2, **sizes))
    views = np.random.default_rng(0).random((2, 8, 600), np.float32)
    split = ct.backproject(views, geometry, like="gtx680", device=device)
    assert anysize.last_run().tiles > 1
    assert_close(split, ct.backproject(views, geometry, device=device))


@pytest.mark.parametrize("method", ["sirt", "cgls"])
def test_iterating_on_a_2_gb_card_has_a_plan(method):
    plan = planned((300, 768, 768), (300, 768), 1024, method, like="gtx680")
    assert plan.planned_bytes <= 2 * GIB


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.parametrize("method", ["sirt", "cgls"])
def test_iterating_on_a_2_gb_card(method):
    geometry = geometry_of(scan_of(768, 1024, n_voxel=(300, 768, 768), n_detector=(300, 768)))
    views = ct.project(np.broadcast_to(np.hanning(768), (300, 768, 768)), geometry)
    found = ct.reconstruct(views, geometry, method, iterations=2, like="gtx680")
    assert_within(2 * GIB)
    assert_close(found, ct.reconstruct(views, geometry, method, iterations=2))
