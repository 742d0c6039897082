import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage

import tropical
from tests.tropical.algebra.test_product import spiked
from tests.tropical.oracles import NO


def by_the_formula(x, kernel, mode):
    """Each tap adds its sums to the full result, from which the other modes are cut as SciPy cuts them."""
    (height, width), (rows, columns) = x.shape[-3:-1], kernel.shape[:2]
    full = np.full((*x.shape[:-3], height + rows - 1, width + columns - 1, kernel.shape[3]), NO)
    for r, c in np.ndindex(rows, columns):
        cells, taps = np.broadcast_arrays(x[..., None], kernel[r, c])
        with np.errstate(invalid="ignore"):
            sums = np.where(np.minimum(cells, taps) == NO, NO, cells + taps).max(-2)
        part = full[..., r : r + height, c : c + width, :]
        part[...] = np.maximum(part, sums)
    full[..., np.isnan(kernel).any((0, 1, 2))] = np.nan
    cuts = (
        {"full": slice(None), "valid": slice(k - 1, n), "same": slice((k - 1) // 2, (k - 1) // 2 + n)}[mode]
        for n, k in ((height, rows), (width, columns))
    )
    return full[..., *cuts, :]


@pytest.mark.parametrize(
    ("image", "taps", "mode"),
    [
        ((3, 4, 1), (5, 6, 1, 2), "same"),
        ((2, 37, 45, 3), (3, 4, 3, 5), "same"),
        ((41, 530, 1), (4, 7, 1, 1), "full"),
        ((3, 30, 40, 2), (5, 2, 2, 3), "valid"),
        pytest.param((50, 9, 7, 4), (3, 3, 4, 4), "same", marks=pytest.mark.slow),
        pytest.param((2, 1, 1500, 2), (1, 40, 2, 2), "valid", marks=pytest.mark.slow),
    ],
)
def test_dilation_and_erosion_follow_their_formulas(image, taps, mode, implementation, dtype):
    rng = np.random.default_rng(0)
    x, with_holes = (
        spiked(rng, image, dtype, 3),
        np.where(rng.random(taps) < 0.2, NO, rng.integers(-9, 9, taps)).astype(dtype),
    )
    for kernel in (with_holes, spiked(rng, taps, dtype)):
        expected = by_the_formula(x, kernel, mode)
        assert_array_equal(tropical.dilate(x, kernel, mode, implementation=implementation), expected)
        mirrored = tropical.erode(-x[..., ::-1, ::-1, :], kernel, mode, implementation=implementation)
        assert_array_equal(mirrored, -expected[..., ::-1, ::-1, :])


def test_one_and_two_dimensions_agree_with_scipy():
    rng = np.random.default_rng(0)
    for x, kernel in (
        (rng.normal(size=(3, 40)), rng.normal(size=7)),
        (rng.normal(size=(2, 9, 11)), rng.normal(size=(3, 5))),
    ):
        x, kernel = np.float32(x), np.float32(kernel)
        assert_array_equal(
            tropical.convolve(x, kernel), ndimage.grey_dilation(x, structure=kernel[None], mode="constant", cval=NO)
        )
        assert_array_equal(
            tropical.erode(x, kernel), ndimage.grey_erosion(x, structure=kernel[None], mode="constant", cval=-NO)
        )


def test_an_opening_lies_below_and_is_idempotent():
    rng = np.random.default_rng(0)
    x, kernel = rng.integers(0, 50, (20, 3)), rng.integers(-5, 5, (4, 3, 2))

    def opening(x):
        return tropical.dilate(tropical.erode(x, kernel), kernel.mT)

    assert (opening(x) <= x).all() and (opening(x) < x).any()
    assert_array_equal(opening(opening(x)), opening(x))


def test_the_gradient_counts_the_wins(implementation):
    rng = np.random.default_rng(0)
    x, kernel = rng.normal(size=(2, 37, 45, 3)).astype("f"), rng.normal(size=(3, 4, 3, 5)).astype("f")
    pull = rng.integers(1, 5, (2, 35, 42, 5)).astype("f")
    windows = np.lib.stride_tricks.sliding_window_view(x, (3, 4), (1, 2))[..., ::-1, ::-1]
    sums = (windows[:, :, :, None] + kernel.transpose(3, 2, 0, 1)).reshape(*pull.shape, -1)
    (z, i, j, o), (c, r, s) = np.indices(pull.shape), np.unravel_index(sums.argmax(-1), (3, 3, 4))
    expected = np.zeros_like(x), np.zeros_like(kernel)
    np.add.at(expected[0], (z, i + 2 - r, j + 3 - s, c), pull)
    np.add.at(expected[1], (r, s, c, o), pull)
    found = jax.vjp(lambda *both: tropical.dilate(*both, "valid", implementation=implementation), x, kernel)[1](pull)
    for gradient, counts in zip(found, expected, strict=True):
        assert_array_equal(gradient, counts)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tropical.convolve(np.ones((4, 4)), np.ones((3, 4, 2))), "use dilate"),
        (lambda: tropical.convolve(np.ones(4), np.ones((2, 2))), "height, width"),
        (lambda: tropical.convolve(np.ones(4), np.ones(5), "valid"), "too small"),
        (lambda: tropical.convolve(np.ones(4), []), "no empty one"),
        (lambda: tropical.convolve(np.ones(4), [1], "wrap"), "'same', 'valid', 'full'"),
        (lambda: tropical.erode(np.ones((4, 3)), np.ones((2, 2, 3))), "takes 2 channels"),
    ],
)
def test_bad_shapes_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
