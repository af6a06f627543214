"""Augmentation against NumPy and SciPy."""

import numpy as np
import scipy.ndimage
from hypothesis import given
from hypothesis import strategies as st

from keras_highway.training.augmentation import augment
from keras_highway.training.recipe import Recipe

IMAGE = np.random.default_rng(0).uniform(0, 255, (9, 7, 2)).astype("float32")


def augmented(draws, **settings):
    return augment(IMAGE[None], np.array([draws], "float32"), Recipe(**settings))[0].numpy()


@given(st.booleans(), st.integers(0, 8), st.integers(0, 8))
def test_flips_and_shifts_are_crops_of_the_reflected_image(flip, top, left):
    padded = np.pad(IMAGE[:, ::-1] if flip else IMAGE, [(4, 4), (4, 4), (0, 0)], "reflect")
    draws = [0.2 if flip else 0.7, (top + 0.5) / 9, (left + 0.5) / 9, 0, 0, 0]
    result = augmented(draws, flip=True, shift=4)
    np.testing.assert_array_equal(result, padded[top : top + 9, left : left + 7])


@given(st.floats(0, 1))
def test_rotation_is_bilinear(draw):
    expected = scipy.ndimage.rotate(IMAGE, 45 - 90 * draw, reshape=False, order=1, mode="mirror")
    np.testing.assert_allclose(augmented([0, 0, 0, draw, 0, 0], rotate=45), expected, atol=0.01)


def test_erasing_fills_a_square_with_the_mean():
    expected = IMAGE.copy()
    expected[3:6, 2:5] = IMAGE.mean((0, 1))
    np.testing.assert_allclose(augmented([0, 0, 0, 0, 0.5, 0.5], erase=3), expected, rtol=1e-5)
