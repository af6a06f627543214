"""The head on frozen features, its fallback, freezing, averaging, and teachers."""

import keras
import numpy as np
import pytest
import scipy.special
import timm_checkpoint
from keras import layers
from PIL import Image
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import keras_highway
from keras_highway import zoo
from keras_highway.errors import UserError
from keras_highway.graph import heads
from keras_highway.graph.spec import ModelSpec
from keras_highway.layers import HWCCBlock
from keras_highway.layers.metadata import Description
from keras_highway.tasks import Classification
from keras_highway.training import probe
from keras_highway.training.engine import freezing
from keras_highway.training.plan import plan
from keras_highway.training.stages import distillation, teaching
from keras_highway.training.stages.distillation import TEACHER_SHARE, TEMPERATURE, Distillation
from keras_highway.training.store.features import FeatureCache

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(60, 4)).astype("float32")
COLOURS = {"blue": (40, 40, 200), "green": (40, 200, 40), "red": (200, 40, 40)}


def linear(units, activation=None):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((4,)), layers.Dense(units, activation)])


def small(side, classes=3):
    keras.utils.set_random_seed(side)
    x = images = keras.Input((side, side, 3))
    x = layers.Conv2D(4, 1)(layers.Rescaling(1 / 64, -2)(x))
    x = layers.GlobalAveragePooling2D()(HWCCBlock(4)([x, layers.Conv2D(4, 1)(x)]))
    return keras.Model(images, layers.Dense(classes, "softmax")(x))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for name, colour in COLOURS.items():
        (folder / name).mkdir()
        for index in range(10):
            pixels = (colour + RANDOM.integers(-40, 40, (70, 80, 3))).astype("uint8")
            Image.fromarray(pixels).save(folder / name / f"{index}.png")
    return folder


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    return timm_checkpoint.write(tmp_path_factory.mktemp("timm") / "model.safetensors")


@pytest.fixture(scope="module")
def teacher(photos, tmp_path_factory):
    """Its classes are in another order than the folder's."""
    out = tmp_path_factory.mktemp("teacher")
    settings = {"head_first": True, "epochs": 0, "class_names": ["red", "blue", "green"]}
    keras_highway.train(small(16), photos, out, crop=0.9, **settings)
    return out


def test_imagenet_weights_choose_their_recipe(photos, checkpoint):
    recipe, data = plan("hwgc_resnet18", photos, settings={"weights": checkpoint})
    assert (data.shape, recipe.options.crop, recipe.head_first) == ((224, 224, 3), 0.95, True)
    tiny = (np.zeros((20, 28, 28), "uint8"), np.linspace(0, 1, 20))
    recipe, data = plan("hwgc_resnet18", tiny, settings={"weights": checkpoint})
    assert (data.shape, recipe.augmentation) == ((98, 98, 3), {})


def test_classes_that_a_flip_would_swap_are_not_flipped(checkpoint):
    random, labels = np.random.default_rng(0), np.arange(60) % 2
    x = random.integers(0, 120, (60, 64, 64, 3), "uint8")
    for image, label in zip(x, labels, strict=True):
        top, left = random.integers(10, 26, 2)
        image[top : top + 28, left : left + 28] += 120 * np.tri(28, dtype="uint8")[..., None]
        image[:] = image[:, ::-1] if label else image
    for y, flips in ((labels, False), (random.permutation(labels), True)):
        recipe, _ = plan("hwgc_resnet18", (x, y), settings={"weights": checkpoint})
        assert bool(recipe.flip) == flips


def test_a_crop_that_would_cut_off_most_of_each_picture_is_refused(checkpoint, tmp_path):
    for name, colour in COLOURS.items():
        (tmp_path / name).mkdir()
        Image.new("RGB", (896, 56), colour).save(tmp_path / name / "0.png")
    settings = {"weights": checkpoint, "validation": 0}
    with pytest.raises(UserError, match=r"cut off over half.*image_size=\[56,896\] keeps"):
        plan("hwgc_resnet18", tmp_path, settings=settings)
    _, data = plan("hwgc_resnet18", tmp_path, settings=settings | {"image_size": [56, 896]})
    assert data.shape == (56, 896, 3)


def test_small_weights_say_that_they_shrink_photographs(photos, caplog):
    plan("hwcc19", photos, settings={"weights": "cifar10"})
    assert "shrunk to 32×32" in caplog.text and "dinov2" in caplog.text


def test_a_teacher_has_small_weights_learn_at_64_pixels(photos, teacher):
    recipe, data = plan("hwcc19", photos, settings={"weights": "cifar10", "teacher": teacher})
    assert (data.shape, recipe.flip, recipe.optimizer) == ((64, 64, 3), True, "muon")


def test_the_early_stages_of_a_resnet(checkpoint):
    frozen = freezing.frozen_layers(zoo.hwgc_resnet18(weights=checkpoint), "early")
    early = {f"{kind}{number}" for kind in ("conv", "bn") for number in range(1, 11)}
    blocks = {"block1", "block2", "block3", "block4"}
    assert {layer.name for layer in frozen} == {"standardization", *early, *blocks}


def test_frozen_layers_stay_and_gates_have_their_own_rate(photos, tmp_path):
    keras.utils.set_random_seed(0)
    x = images = keras.Input((16, 16, 3))
    x = layers.BatchNormalization(name="norm")(layers.Conv2D(4, 1, name="early")(x))
    x = layers.Conv2D(4, 1, 2)(x)
    x = layers.Conv2D(4, 1, 2, name="late")(x)
    x = layers.GlobalAveragePooling2D()(HWCCBlock(4, name="block")([x, layers.Conv2D(4, 1)(x)]))
    model = keras.Model(images, layers.Dense(3, "softmax")(layers.Rescaling(0.01)(x)))
    watched = [model.get_layer(name).weights[-2] for name in ("early", "norm", "late")]
    watched.append(model.get_layer("block").gate.kernel)
    before = list(map(np.array, watched))
    settings = {"optimizer": "adamw", "weight_decay": 0, "epochs": 1, "train_scale": 0.5}
    rates = {"learning_rate": 0.01, "gate_learning_rate": 0.002, "validation": 0}
    keras_highway.train(model, photos, tmp_path, freeze="early", **settings, **rates)
    # Adam's first step moves a weight by the rate.
    steps = [np.abs(np.array(now) - was).max() for now, was in zip(watched, before, strict=True)]
    np.testing.assert_allclose(steps, [0, 0, 0.01, 0.002], rtol=0.02)
    assert all(x.trainable for x in keras.saving.load_model(tmp_path / "model.keras").layers)


def test_the_frozen_model_is_kept_if_fine_tuning_does_worse():
    data, settings = (ROWS, ROWS[:, :3].argmax(1)), {"head_first": True, "validation": 20}
    frozen = keras_highway.train(linear(3, "softmax"), data, epochs=0, **settings)
    ruined = keras_highway.train(linear(3, "softmax"), data, epochs=1, learning_rate=99, **settings)
    assert ruined.history[-1]["val_accuracy"] < frozen.metrics["validation_accuracy"]
    assert ruined.metrics["kept_stage"] == "head"
    np.testing.assert_allclose(ruined.model(ROWS), frozen.model(ROWS), atol=1e-6)
    improved = keras_highway.train(
        linear(3, "softmax"), data, epochs=5, learning_rate=0.1, head_penalty=99, **settings
    )
    assert improved.metrics["kept_stage"] == "fit"
    assert improved.metrics["validation_accuracy"] == improved.history[-1]["val_accuracy"]


def test_the_head_is_scikit_learns_for_labels_and_numbers():
    settings = {"head_first": True, "epochs": 0, "validation": 0, "head_penalty": 0.01}
    numbers = 1000 + 50 * ROWS[:, :2] + RANDOM.normal(0, 30, (60, 2))
    model = keras_highway.train(linear(2), (ROWS, numbers), task="regression", **settings).model
    ridge = Ridge(2 * 0.01 * 60).fit(ROWS, numbers)
    np.testing.assert_allclose(model(ROWS), ridge.predict(ROWS), atol=0.05)

    flags, settings = (numbers > 1030).astype("int32"), settings | {"class_weight": "balanced"}
    run = keras_highway.train(linear(2, "sigmoid"), (ROWS, flags), task="multilabel", **settings)
    logistic = LogisticRegression(C=1 / (2 * 0.01 * 60), class_weight="balanced", tol=1e-7)
    wanted = logistic.fit(ROWS, flags[:, 1]).predict_proba(ROWS)[:, 1]
    np.testing.assert_allclose(run.model(ROWS)[:, 1], wanted, atol=2e-3)


def test_the_cross_validated_head_is_scikit_learns_and_no_fold_sees_its_targets():
    labels = (ROWS[:, :3] + RANDOM.normal(size=(60, 3))).argmax(1)
    problem = probe.Problem(Classification(("a", "b", "c")), labels, 3, "softmax")
    best = probe.cross_validate([ROWS], problem, folds := np.arange(60) % 5)
    x = ROWS / np.sqrt(ROWS.var(0).sum())
    logistic = LogisticRegression(C=1 / (2 * best.prior), tol=1e-7)
    logits = cross_val_predict(
        logistic, x, labels, cv=PredefinedSplit(folds), method="decision_function"
    )
    wanted = scipy.special.softmax(best.factor * logits, axis=1)
    np.testing.assert_allclose(best.predictions, wanted, atol=0.02)
    kernel, bias = probe.fit([ROWS], problem, best)
    wanted = best.factor * logistic.fit(x, labels).decision_function(x)
    np.testing.assert_allclose(ROWS @ kernel + bias, wanted, atol=0.05)
    with pytest.raises(UserError, match="too few examples to cross-validate"):
        probe.cross_validate([ROWS], problem, labels)


def test_what_each_freeze_leaves():
    model = small(8)
    model.layers[2].trainable = False
    head, gate = model.layers[-1].weights, model.layers[-3].gate.weights
    for freeze, learning in (("body", head), ("all_but_gates", gate + head)):
        with freezing.frozen(model, freeze):
            assert list(map(id, model.trainable_variables)) == list(map(id, learning))
        assert len(model.trainable_variables) == len(model.weights) - 2
    for freeze, cause in (("all_but_gates", "no gates"), ("early", "no early stages")):
        with pytest.raises(UserError, match=cause):
            keras_highway.train(linear(2), (ROWS, ROWS[:, 0] > 0), freeze=freeze)


@pytest.mark.parametrize("precision", ["float32", "mixed_bfloat16"])
def test_a_callback_that_holds_the_users_model_sees_it_learn(precision):
    model, seen = linear(3, "softmax"), []

    def look(number, logs):
        seen.append((model.get_weights()[0], record.model.get_weights()[0]))

    record = keras.callbacks.LambdaCallback(on_train_batch_end=look, on_epoch_end=look)
    data, settings = (ROWS, ROWS[:, :3].argmax(1)), {"epochs": 2, "batch_size": 18}
    keras_highway.train(model, data, callbacks=[record], precision=precision, **settings)
    held, trained = zip(*seen, strict=True)
    np.testing.assert_array_equal(held, trained)
    assert (held[0] != held[-1]).all()


def test_ema_is_validated_and_kept():
    model, steps = linear(3, "softmax"), []
    record = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda batch, logs: steps.append(model.get_weights()[0])
    )
    settings = {"epochs": 2, "batch_size": 18, "learning_rate": 0.3, "patience": 0}
    settings["precision"] = "float32"
    data = ROWS, ROWS[:, :3].argmax(1)
    run = keras_highway.train(model, data, ema=0.8, callbacks=[record], **settings)
    average = steps[0]
    for kernel in steps[1:]:
        average = 0.8 * average + 0.2 * kernel
    np.testing.assert_allclose(run.model.get_weights()[0], average, atol=1e-5)
    assert run.history[-1]["val_loss"] == pytest.approx(run.metrics["validation_loss"], abs=1e-5)
    plain = keras_highway.train(linear(3, "softmax"), data, **settings)
    np.testing.assert_allclose(plain.model.get_weights()[0], steps[-1], atol=1e-4)


def test_each_model_sees_the_picture_at_its_own_size(photos, teacher):
    student = small(8)
    recipe, data = plan(student, photos, settings={"teacher": teacher, "label_smoothing": 0})
    assert (data.shape, data.lesson_shape, recipe.options.crop) == ((8, 8, 3), (16, 16, 3), 0.9)
    x, y = next(iter(data.lessons.batches(27)))
    named = heads.described(student, Description(data.task.names))
    objective = Distillation(ModelSpec(named), recipe, data, "float32")
    loss, _ = objective(x, y, np.zeros((27, 13), "float32"))

    shrunk = np.stack([Image.fromarray(image).resize((8, 8), Image.BILINEAR) for image in x])
    given, wanted = np.array(student(shrunk)), np.array(data.teacher.model(x))[:, [1, 2, 0]]
    soft = (scipy.special.softmax(np.log(p) / TEMPERATURE, axis=1) for p in (wanted, given))
    imitation = TEMPERATURE**2 * scipy.special.rel_entr(*soft).sum(axis=1)
    labels = -np.log(given[np.arange(27), y])
    np.testing.assert_allclose(
        loss, TEACHER_SHARE * imitation + (1 - TEACHER_SHARE) * labels, rtol=0.01
    )


def test_a_student_learns_the_features_that_its_teacher_computed_once(photos, teacher):
    student = small(8)
    recipe, data = plan(student, photos, settings={"teacher": teacher, "label_smoothing": 0})
    pictures, labels = next(iter(data.lessons.batches(27)))
    data = teaching.with_features(data, FeatureCache(), "float32")
    named = heads.described(student, Description(data.task.names))
    objective = distillation.objective(ModelSpec(named), recipe, data, "float32")
    objective.map[0].assign(kernel := RANDOM.normal(0, 0.1, (4, 4)))
    loss, _ = objective(*next(iter(data.lessons.batches(27))), np.zeros((27, 14), "float32"))

    wanted = np.array(heads.without_head(data.teacher.model)(pictures))
    wanted = (wanted - wanted.mean(0)) / np.sqrt(wanted.var(0).mean())
    shrunk = np.stack([Image.fromarray(x).resize((8, 8), Image.BILINEAR) for x in pictures])
    given = 10 * np.array(heads.without_head(student)(shrunk)) @ kernel
    cross_entropy = -np.log(np.array(student(shrunk))[np.arange(27), labels])
    np.testing.assert_allclose(loss, cross_entropy + 4 * ((given - wanted) ** 2).mean(1), rtol=0.03)


@pytest.mark.parametrize("feature_weight", [0, 4])
def test_a_student_learns_a_class_from_unlabelled_pictures_alone(photos, teacher, feature_weight):
    # The labelled pictures are all green, whatever their labels say.
    x = np.full((6, 8, 8, 3), COLOURS["green"], "uint8")
    data = x, np.array(list(COLOURS) * 2)
    settings = {"epochs": 15, "batch_size": 12, "learning_rate": 0.05, "optimizer": "adamw"}
    settings["feature_weight"] = feature_weight
    run = keras_highway.train(
        small(8), data, teacher=teacher, unlabelled=photos, mixup=0.2, zoom=0.2, **settings
    )
    assert keras_highway.evaluate(run.model, photos, include_training=True)["accuracy"] == 1
    with pytest.raises(UserError, match="learnt from all 30"):
        keras_highway.evaluate(run.model, photos)


def test_a_student_of_numbers_learns_the_teachers_units(tmp_path):
    numbers = 1000 + 50 * ROWS[:, :2]
    exact = {"task": "regression", "validation": 0}
    keras_highway.train(linear(2), (ROWS, numbers), tmp_path, head_first=True, epochs=0, **exact)
    settings = {
        "epochs": 25,
        "batch_size": 10,
        "learning_rate": 0.1,
        "weight_decay": 0,
        "teacher": tmp_path,
    }
    run = keras_highway.train(linear(2), (ROWS, numbers + 100), **exact, **settings)
    np.testing.assert_allclose(run.model(ROWS), numbers + 100 * (1 - TEACHER_SHARE), atol=3)


def test_a_clash_is_refused_before_training(photos, teacher, tmp_path):
    x = np.zeros((4, 8, 8, 3), "uint8")
    for labels, cause in ((["red", "pink"], "lacks 'pink'"), (["red", "blue"], "also has 'green'")):
        with pytest.raises(UserError, match=cause):
            keras_highway.train(small(8, 2), (x, labels * 2), tmp_path / "run", teacher=teacher)
    assert not (tmp_path / "run").exists()
    with pytest.raises(UserError, match="from a teacher"):
        keras_highway.train(small(8), photos, unlabelled=photos)


def test_a_model_that_takes_one_size_refuses_train_scale(photos):
    model = keras.Sequential([keras.Input((8, 8, 3)), layers.Flatten(), layers.Dense(3)])
    with pytest.raises(UserError, match="4×4; set `train_scale=1`"):
        keras_highway.train(model, photos, train_scale=0.5)


def test_unlabelled_pictures_do_not_include_the_validation_examples(photos, teacher):
    _, data = plan(small(8), photos, settings={"teacher": teacher, "unlabelled": photos})
    assert len(data.lessons) == 2 * len(data.train) < 2 * len(data.train) + len(data.validation)
