import keras
import numpy as np
import pytest

from keras_highway.cli import main


@pytest.fixture
def command(capsys):
    def command(*arguments):
        return main([str(argument) for argument in arguments]), *capsys.readouterr()

    return command


@pytest.fixture(scope="session")
def x():
    return np.random.default_rng(0).normal(size=(400, 4)).astype("float32")


@pytest.fixture(scope="session")
def passing():
    """Builds a model whose head passes its input on, through an activation."""

    def passing(width, activation=None, loss=None):
        head = keras.layers.Dense(width, activation, kernel_initializer="identity")
        model = keras.Sequential([keras.Input((width,)), head])
        if loss:
            model.compile(loss=loss)
        return model

    return passing
