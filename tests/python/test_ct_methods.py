import itertools

import numpy as np
import pytest
from scipy.sparse import linalg

import anysize
from anysize import InvalidInput, ct
from ct_support import ITERATIVE, cards, counts, exact, rmse, scan_of, within_little
from dense_support import assert_close, relative_error

SMALL = scan_of(16, 24)
WITH_TV = [name for name in ITERATIVE if "tv" in name or "tviter" in ct.methods[name]]


@pytest.fixture(scope="module")
def matrix():
    """A tiny problem, with A as a dense float64 matrix."""
    geometry = exact(scan_of(6, 9))[0]
    columns = [ct.project(unit, geometry).ravel() for unit in np.eye(216).reshape(-1, 6, 6, 6)]
    a = np.array(columns, float).T
    rng = np.random.default_rng(0)
    return geometry, a, a @ rng.random(216) + rng.random(len(a))


@pytest.mark.parametrize("method", ITERATIVE)
def test_every_method_lowers_the_error_and_reports_its_residual(device, method):
    geometry, truth, _ = exact(SMALL)
    views, seen = ct.project(truth, geometry), []
    first = ct.reconstruct(views, geometry, method, iterations=1, device=device)
    last = ct.reconstruct(
        views, geometry, method, iterations=8, callback=lambda *a: seen.append(a), device=device
    )
    assert rmse(last, truth) < rmse(first, truth) < rmse(0, truth)
    assert rmse(last, truth) < 0.8 * rmse(0, truth)
    assert [number for number, _ in seen] == list(range(1, 9))
    residual = np.linalg.norm(ct.project(last, geometry) - views)
    assert seen[-1][1] == pytest.approx(residual, rel=1e-3)


@pytest.mark.parametrize("method", ITERATIVE)
def test_every_method_is_the_same_split_and_in_any_unit(device, method):
    geometry, _, views = exact(scan_of(12, 22))
    how = {"iterations": 3} | ({"tviter": 3} if "tviter" in ct.methods[method] else {})
    whole = ct.reconstruct(views, geometry, method, **how, device=device)
    assert anysize.last_run().tiles == 1
    assert (
        relative_error(whole, ct.reconstruct(views, geometry, method, **how, device="cpu")) < 1e-3
    )
    how["device"] = device
    split = within_little(ct.reconstruct, views, geometry, method, extra=9000, like=cards(2), **how)
    assert anysize.last_run().tiles > 1
    assert relative_error(split, whole) < 3e-5
    lengths = {name: getattr(geometry, name) / 64 for name in ("DSO", "DSD", "dVoxel", "dDetector")}
    scaled = ct.reconstruct(views / 4096, geometry.replace(**lengths), method, **how)
    assert relative_error(64 * scaled, whole) < 1e-3
    assert not ct.reconstruct(0 * views, geometry, method, **how).any()


@pytest.mark.parametrize("method", WITH_TV)
def test_tv_methods_beat_fdk_on_few_noisy_views(device, method):
    geometry, truth, views = exact(scan_of(64, 24, n_voxel=(1, 64, 64), n_detector=(1, 64)))
    views = views + 0.03 * views.max() * np.random.default_rng(0).standard_normal(views.shape)
    found = ct.reconstruct(views, geometry, method, device=device)
    assert rmse(found, truth) < 0.95 * rmse(ct.reconstruct(views, geometry, mask=True), truth)


@pytest.mark.parametrize(
    ("method", "reference", "damping"),
    [
        ("cgls", linalg.lsqr, 0),
        ("lsqr", linalg.lsqr, 0),
        ("lsqr", linalg.lsqr, 50),
        ("hybrid_lsqr", linalg.lsqr, 50),
        ("ab_gmres", linalg.lsqr, 0),
        ("lsmr", linalg.lsmr, 0),
        ("lsmr", linalg.lsmr, 50),
        ("ba_gmres", linalg.lsmr, 0),
    ],
)
def test_krylov_methods_follow_scipy(device, matrix, method, reference, damping):
    geometry, a, b = matrix
    how = {"iterations": 4, "matched": True, "lmbda": damping or None, "device": device}
    found = ct.reconstruct(b.reshape(9, 6, 6), geometry, method, **how)
    expected = reference(a, b, damping, 0, 0, 0, 4)[0]
    assert relative_error(found.ravel(), expected) < 1e-3


@pytest.mark.parametrize(
    ("method", "count"), [("sirt", 1), ("ossart", 3), ("mlem", 1), ("osem", 3)]
)
def test_subset_methods_follow_their_formulas(device, matrix, method, count):
    geometry, a, b = matrix
    x = np.full(216, 0.3)
    how = {"blocksize": 3, "order": "ordered"} if count > 1 else {}
    how |= {} if method.endswith("em") else {"lmbda": 0.8, "lmbda_red": 0.5}
    how |= {"iterations": 2, "matched": True, "device": device}
    found = ct.reconstruct(b.reshape(9, 6, 6), geometry, method, init=x.reshape(6, 6, 6), **how)
    for relaxation, subset in itertools.product((0.8, 0.4), range(count)):
        rows = np.arange(len(a)) // 36 % count == subset
        part, data = a[rows], b[rows]
        if method.endswith("em"):
            x = x * (part.T @ (data / (part @ x))) / part.sum(0)
        else:
            x = np.maximum(
                x + relaxation * part.T @ ((data - part @ x) / part.sum(1)) / part.sum(0), 0
            )
    assert relative_error(found.ravel(), x) < 1e-4


def test_options_help(device):
    geometry, truth, _ = exact(scan_of(96, 90, n_voxel=(1, 96, 96), n_detector=(1, 96)))
    views = ct.project(truth, geometry)

    def error(method, iterations, **how):
        return rmse(
            ct.reconstruct(views, geometry, method, iterations=iterations, **how, device=device),
            truth,
        )

    plain = error("sirt", 10)
    for how in ({"nesterov": True}, {"init": "fdk"}, {"init": "multigrid"}):
        assert error("sirt", 10, **how) < 0.9 * plain
    assert error("fista", 10) < 0.95 * error("ista", 10)
    ordered = error("sart", 1, order="ordered")
    assert max(error("sart", 1), error("sart", 1, order="random")) < 0.97 * ordered
    assert error("sart", 1, order="random", seed=1) != error("sart", 1, order="random", seed=2)
    right, wrong = (
        error("os_piccs", 3, alpha=0.01, prior=p) for p in (truth, truth.swapaxes(1, 2))
    )
    assert right < 0.9 * wrong
    fdk = ct.reconstruct(views, geometry, device=device)
    assert error("os_piccs", 2) == pytest.approx(error("os_piccs", 2, prior=fdk), 1e-5)
    assert ct.reconstruct(views, geometry, "ossart", iterations=2, noneg=False).min() < 0
    assert ct.reconstruct(views, geometry, "ossart", iterations=2).min() == 0


def test_a_run_continues_in_place(device):
    geometry, _, views = exact(SMALL)
    x = ct.reconstruct(views, geometry, "sirt", iterations=2, device=device)
    ct.reconstruct(views, geometry, "sirt", iterations=3, init=x, out=x, device=device)
    assert_close(x, ct.reconstruct(views, geometry, "SIRT", iterations=5, device=device))


def test_a_callback_stops_or_raises(device):
    geometry, _, views = exact(SMALL)
    stopped = ct.reconstruct(views, geometry, "cgls", callback=lambda i, _: i == 3, device=device)
    assert counts()["iterations"] == 3
    assert_close(stopped, ct.reconstruct(views, geometry, "cgls", iterations=3, device=device))
    with pytest.raises(ZeroDivisionError):
        ct.reconstruct(views, geometry, "cgls", callback=lambda *_: 1 / 0, device=device)


@pytest.mark.parametrize(
    ("method", "keywords", "cause"),
    [
        ("art", {}, "no method 'art'.* sirt"),
        ("sirt", {"tviter": 3}, "no setting tviter=.* lmbda="),
        ("fdk", {"lmbda": 1}, "takes none"),
        ("ossart", {"blocksize": 0}, "blocksize is 0"),
        ("ossart", {"blocksize": 1.5}, "whole number"),
        ("ossart", {"lmbda": np.nan}, "lmbda is nan"),
        ("ossart", {"lmbda": "1"}, "Give a number"),
        ("sirt", {"iterations": -1}, "iterations is -1"),
        ("sirt", {"init": "image"}, "'multigrid'"),
        ("sirt", {"init": np.ones((2, 2, 2))}, "starting volume"),
        ("sirt", {"prior": np.ones((16, 16, 16))}, "no prior"),
        ("fdk", {"init": "fdk"}, "takes no init="),
        ("fdk", {"filter": "box"}, "'hann'"),
    ],
)
def test_bad_settings(method, keywords, cause):
    geometry, _, views = exact(SMALL)
    with pytest.raises(InvalidInput, match=cause):
        ct.reconstruct(views, geometry, method, **keywords)


@pytest.mark.parametrize("method", ["mlem", "osem"])
def test_em_converges_with_pixels_wider_than_voxels(device, method):
    sizes = {"nVoxel": (12, 24, 24), "nDetector": (8, 17), "dVoxel": 1, "dDetector": 3.2}
    geometry = ct.Geometry(DSO=100, DSD=160, angles=np.arange(24) * np.pi / 12, **sizes)
    truth = ct.phantom(geometry)
    views = ct.add_noise(ct.project(truth, geometry), photons=1e4)
    found = ct.reconstruct(views, geometry, method, iterations=40, device=device)
    assert relative_error(found, truth) < 0.6


def test_em_is_bounded_on_data_that_no_volume_explains(device):
    sizes = {"nVoxel": (8, 6, 6), "nDetector": (2, 8), "dVoxel": 1, "dDetector": 1}
    geometry = ct.Geometry(mode="parallel", angles=[0, 1, 2], offDetector=(0.3, 0), **sizes)
    views = np.random.default_rng(0).random((3, 2, 8))
    found = ct.reconstruct(views, geometry, "mlem", iterations=100, device=device)
    assert 0 <= found.min() < found.max() < 8


@pytest.mark.parametrize("volumes", [1, 3, 5, 7])
def test_a_plan_counts_the_arrays_that_the_run_spills(tmp_path, volumes):
    geometry = ct.Geometry(
        mode="parallel", nVoxel=(96,) * 3, nDetector=(8, 8), dVoxel=1, dDetector=1, angles=[0, 1]
    )
    call = ct.reconstruct, np.ones((2, 8, 8)), geometry, "cgls"
    how = {
        "iterations": 1,
        "device": "cpu",
        "host_memory": volumes * 4 * 96**3,
        "scratch": tmp_path,
    }
    plan = anysize.plan(*call, **how)
    call[0](*call[1:], **how)
    assert anysize.last_run().disk_bytes <= plan.disk_bytes
    assert anysize.last_run().planned_bytes == plan.planned_bytes
