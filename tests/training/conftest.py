import numpy as np
import pytest


@pytest.fixture(scope="session")
def images():
    """96 noisy 15×15 images in three classes, each with one bright channel."""
    y = np.arange(96) % 3
    noise = np.random.default_rng(0).integers(0, 150, (96, 15, 15, 3))
    return (noise + 100 * np.eye(3)[y][:, None, None]).astype("uint8"), y


@pytest.fixture(scope="session")
def vectors():
    """240 vectors about three centres."""
    random, y = np.random.default_rng(0), np.arange(240) % 3
    x = 2 * random.standard_normal((3, 12))[y] + random.standard_normal((240, 12))
    return x.astype("float32"), y
