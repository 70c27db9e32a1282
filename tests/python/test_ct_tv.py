import numpy as np
import pytest

from anysize import InvalidInput, ct
from ct_support import cards, exact, rmse, scan_of, within_little
from dense_support import assert_close, relative_error

FORMS = [{}, {"adaptive": True}, {"proximal": True}, {"proximal": True, "adaptive": True}]


def differences(x):
    return np.array([np.diff(x, axis=axis, prepend=x.take([0], axis)) for axis in range(3)])


def test_a_step_follows_the_gradient_of_tv(device):
    """The reference is a finite difference of TV, in float64."""
    x = np.random.default_rng(0).standard_normal((4, 5, 6))
    steps = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    tv = [np.linalg.norm(differences(x + step), axis=0).sum() for step in (*steps, 0)]
    gradient = (np.array(tv[:-1]) - tv[-1]).reshape(x.shape)
    found = ct.denoise_tv(x, 1, alpha=0.01, device=device)
    assert relative_error(x - found, 0.01 * gradient / np.linalg.norm(gradient)) < 1e-3


@pytest.mark.parametrize("axis", range(3))
def test_the_proximal_form_shrinks_a_step_by_the_known_amount(device, axis):
    """Plateaus of n voxels move towards each other by range / (lmbda n)."""
    x = np.moveaxis(np.repeat([1.0, 4.0], [3, 5]) * np.ones((2, 3, 1)), 2, axis)
    found = ct.denoise_tv(x, 600, lmbda=4, device=device)
    assert found == pytest.approx(np.where(x == 1, 1 + 0.75 / 3, 4 - 0.75 / 5), abs=1e-4)


def test_awtv_spares_edges(device):
    x = np.repeat([0.0, 1.0], 8) * np.ones((4, 4, 1))
    for form in ({}, {"proximal": True}):
        plain = ct.denoise_tv(x, **form, device=device)
        assert rmse(ct.denoise_tv(x, **form, delta=0.2, device=device), x) < rmse(plain, x) / 20


@pytest.mark.parametrize("form", FORMS)
def test_noise_goes_in_any_unit(device, form):
    truth = exact(scan_of(48, 1))[1]
    noisy = truth + 0.1 * np.random.default_rng(0).standard_normal(truth.shape, np.float32)
    found = ct.denoise_tv(noisy, **form, device=device)
    assert rmse(found, truth) < 0.75 * rmse(noisy, truth)
    assert_close(found, ct.denoise_tv(noisy, **form, device="cpu"))
    scaled = noisy * 2.0**-20
    assert ct.denoise_tv(scaled, **form, out=scaled, device=device) is scaled
    assert_close(scaled * 2.0**20, found)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("slices", [1, 2, 3, 4, 5, 19])
def test_any_thickness_on_any_devices(device, form, slices):
    x = np.random.default_rng(slices).random((slices, 17, 20), np.float32)
    whole = ct.denoise_tv(x, 8, **form, device=device)
    for count in (2, 3, 5):
        assert_close(ct.denoise_tv(x, 8, **form, like=cards(count), device=device), whole)
    out = np.empty_like(x, order="F")
    within_little(ct.denoise_tv, x, 8, **form, out=out, like=cards(2), device=device, extra=3000)
    assert_close(out, whole)


@pytest.mark.parametrize("form", FORMS)
def test_flat_and_empty_volumes_stay_as_they_are(device, form):
    for x in (np.zeros((3, 4, 5)), np.full((3, 4, 5), 2), np.ones((1, 1, 1)), np.ones((0, 2, 2))):
        assert np.array_equal(ct.denoise_tv(x, **form, device=device), x)


def test_bad_input(device):
    x = np.ones((3, 4, 5), np.float32)
    for keywords, cause in (
        ({"alpha": -1}, "alpha is -1"),
        ({"lmbda": 0}, "lmbda is 0"),
        ({"alpha": 1, "proximal": True}, "one form"),
        ({"iterations": 1.5}, "whole number"),
        ({"out": x[::-1]}, "shares memory"),
    ):
        with pytest.raises(InvalidInput, match=cause):
            ct.denoise_tv(x, **keywords, device=device)
    with pytest.raises(InvalidInput, match="3"):
        ct.denoise_tv(x[0], device=device)
    x[2, 1, 1] = np.nan
    with pytest.raises(InvalidInput, match="slice 2"):
        ct.denoise_tv(x, device=device)
