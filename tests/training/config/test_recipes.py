"""Recipes: reading, checking, and what the shipped ones say."""

import tomllib
from pathlib import Path

import numpy as np
import pytest

from keras_highway import UserError
from keras_highway.training.config import recipe_files
from keras_highway.training.config.recipe import Recipe
from keras_highway.training.engine.optimizers import Schedule
from keras_highway.training.plan import plan

CATALOGUE = sorted(Path(__file__).parents[3].glob("zoo/*/recipe.toml"))


def test_every_shipped_recipe_is_valid_and_survives_a_file(tmp_path):
    for name in [*recipe_files.names(), *CATALOGUE]:
        usual = {"model": "hwcc19" if "conv" in str(name) else "zlin"}
        usual |= {"model": "zlin_table"} if name == "default-zlin-table" else {}
        recipe = Recipe().updated(usual | recipe_files.read(name))
        (tmp_path / "r.toml").write_text(recipe.to_toml(), encoding="utf-8")
        assert Recipe().updated(recipe_files.read(tmp_path / "r.toml")) == recipe


def test_the_papers_recipe_has_the_papers_numbers():
    r = Recipe().updated(recipe_files.read("paper-hwgc19-cifar100-plus"))
    assert (r.optimizer, r.batch_size, r.epochs, r.flip, r.shift) == ("sgd", 128, 300, True, 4)
    assert (r.learning_rate, r.final_learning_rate) == (0.1, 1e-5)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("learning_rte = 0.1", "did you mean 'learning_rate'"),
        ("[architecture]\nwidht = 2", "did you mean 'width'"),
        ("epochs = 'ten'", "epochs must be a whole number"),
        ("learning_rate = nan", "learning_rate must be a number"),
        ("optimizer = 'adam'", "did you mean 'adamw'"),
        ("n = 0", "n must be above 0"),
        ("epochs = ", "not valid UTF-8 TOML"),
        ("format = 99", "upgrade keras_highway"),
        ("base = 'paper-hwcc19-cifar1'", "unknown base recipe"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(text, message, tmp_path):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        plan("hwcc19", recipe=tmp_path / "r.toml")


def test_arguments_override_a_file_which_overrides_its_base(images, tmp_path):
    text = "\ufeffbase = 'paper-hwcc19-cifar10'\r\nepochs = 7\r\n[architecture]\r\nn = 0.5\r\nm = 2"
    (tmp_path / "r.toml").write_bytes(text.encode())
    recipe, _ = plan(None, images, tmp_path / "r.toml", settings={"n": 0.3})
    assert (recipe.model, recipe.optimizer, recipe.epochs) == ("hwcc19", "sgd", 7)
    assert recipe.architecture == {"n": 0.3, "m": 2, "dropout": 0.5}


@pytest.mark.parametrize(
    "name", ["paper-zlin_deep-cifar10", CATALOGUE[0].parents[1] / "zlin-fashion_mnist/recipe.toml"]
)
def test_the_papers_and_stored_recipes_get_none_of_z_lins_own_defaults(images, name):
    recipe, _ = plan(None, images, name, {"validation": 0})
    assert (recipe.pretrain_threshold, recipe.architecture["whitening_power"]) == (1, 1)
    assert not (recipe.first_layer_learning_rate or recipe.calibrate)
    assert recipe.bottleneck_method != "pooling"


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        ({}, (1e-3, 1e-4, 0.1)),
        ({"learning_rate": 1e-5}, (1e-5, 1e-6, 0.1)),
        ({"optimizer": "sgd"}, (0.03, 0, 0)),
        ({"pretrain_epochs": 0}, (1e-3, 0, 0.1)),
        ({"weights": "fashion_mnist", "freeze": "body"}, (1e-3, 0, 0.1)),
    ],
)
def test_z_lin_slows_only_filters_that_it_has_learnt(images, settings, rates):
    recipe, _ = plan("zlin", "sample" if "weights" in settings else images, None, settings)
    assert (recipe.learning_rate, recipe.first_layer_learning_rate, recipe.weight_decay) == rates


def test_users_text_stays_text_in_a_recipe():
    target = 'a"\nepochs = 9 # é\\'
    stored = tomllib.loads(Recipe().updated({"target": target}).to_toml())
    assert (stored["source"]["target"], stored["epochs"]) == (target, Recipe.epochs)


def test_the_rate_rises_and_then_falls():
    recipe = Recipe(learning_rate=1.0, final_learning_rate=0.2, warmup=0.2, schedule="cosine")
    schedule, steps = Schedule(recipe, 100), [0, 9, 20, 60, 100]
    np.testing.assert_allclose([schedule.at(step) for step in steps], [0.05, 0.5, 1, 0.6, 0.2])
    np.testing.assert_allclose([schedule(s) for s in steps], [0.05, 0.5, 1, 0.6, 0.2], rtol=1e-5)


def test_a_written_recipe_says_where_each_value_came_from(images):
    settings = {"epochs": 2, "n": 0.3, "class_weight": {"0": 2.0}, "class_names": ["0", "1", "2"]}
    recipe, _ = plan("hwcc19", images, settings=settings)
    lines = recipe.to_toml().splitlines()
    assert {"epochs = 2  # yours", "n = 0.3  # yours", "momentum = 0.9  # default"} <= set(lines)
    assert any(x.startswith('optimizer = "muon"  # default: default-convolutional') for x in lines)
    stored = tomllib.loads("\n".join(lines))
    assert stored.pop("format") == 3
    assert Recipe().updated(stored) == recipe
