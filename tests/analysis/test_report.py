import base64
import csv
import io
import xml.etree.ElementTree as ET
from html.parser import HTMLParser

import keras
import numpy as np
import pandas as pd
import pytest
from described import labelled
from PIL import Image
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, f1_score

from keras_highway import UserError, cli, layers, train, zoo
from keras_highway.analysis import inspect, rendering, survey
from keras_highway.data.dataset import Indexed
from keras_highway.graph.spec import ModelSpec
from keras_highway.layers.table import Column, TableEncoder

NAMES = ["<b>&amp;", '=1+1, "été"', "$x^{$ </style><script>"]
RANDOM = np.random.default_rng(0)


class Page(HTMLParser):
    """A report as a tree, read as a browser would read it."""

    def __init__(self, path):
        super().__init__()
        self.folder, self.builder = path.parent, ET.TreeBuilder()
        self.feed(path.read_text(encoding="utf-8").strip())
        self.root = self.builder.close()
        self.sections = {section.get("id"): section for section in self.root.iter("section")}

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        if tag in ("img", "meta"):
            self.builder.end(tag)

    def handle_endtag(self, tag):
        self.builder.end(tag)

    def handle_data(self, text):
        self.builder.data(text)

    def rows(self, section, table=0):
        rows = list(self.sections[section].iter("table"))[table].iter("tr")
        return [["".join(cell.itertext()).strip() for cell in row] for row in rows]


def pixels(image):
    png = base64.b64decode(image.get("src").removeprefix("data:image/png;base64,"))
    return np.asarray(Image.open(io.BytesIO(png)))


def table(path):
    return list(csv.reader(path.read_text("utf-8").splitlines()))


def gated_images():
    keras.utils.set_random_seed(0)
    inputs = keras.Input((6, 5, 3))
    x = keras.layers.Rescaling(1 / 64, -2)(inputs)
    block = layers.HWGCBlock(gate_bias=0, name="b")
    x = keras.layers.Flatten()(block([x, keras.layers.ReLU()(x)]))
    return labelled(keras.Model(inputs, keras.layers.Dense(3, "softmax")(x)), NAMES)


@pytest.fixture(scope="module")
def highway(tmp_path_factory):
    run = tmp_path_factory.mktemp("<i>run")
    model = gated_images()
    model.save(run / "model.keras")
    (run / "history.csv").write_text(
        "stage,epoch,loss,b/bias,b/openness\nfit,1,2,0,0.5\nfit,2,1,-1,0.4\n"
    )
    x, y = RANDOM.integers(256, size=(60, 6, 5, 3), dtype="uint8"), np.arange(60) % 3
    np.savez(run / "data.npz", x=x, y=y, class_names=NAMES)
    assert cli.main(["inspect", str(run), "--data", str(run / "data.npz"), "--out", str(run)]) == 0
    kernel, bias = model.get_layer("b").gate.get_weights()
    g = 1 / (1 + np.exp(-((x / 64 - 2) @ kernel[0, 0] + bias)))
    return Page(run / "report.html"), x, y, np.asarray(model(x)), g


def test_the_report_needs_no_other_file_and_names_stay_text(highway):
    page = highway[0]
    assert list(page.sections) == [
        *(
            "learning-curves",
            "confusion-matrix",
            "calibration",
            "when-to-answer",
            "worst-mistakes",
            "doubtful-labels",
            "gates",
            "gate-maps",
        )
    ]
    addresses = [e.get(key) for e in page.root.iter() for key in ("src", "href") if e.get(key)]
    assert all(address.startswith(("data:image/png;", "#")) for address in addresses)
    assert not {"script", "link", "i"} & {element.tag for element in page.root.iter()}
    assert page.rows("confusion-matrix")[0][1:-1] == NAMES
    plotted = [len(page.sections[s].findall(".//img")) for s in ("learning-curves", "gates")]
    assert plotted == [1, 2]


def test_the_confusion_matrix_matches_scikit_learn(highway):
    page, _, y, scores, _ = highway
    counts = [
        [int(c.replace("·", "0")) for c in r[1:-1]] for r in page.rows("confusion-matrix")[1:]
    ]
    assert counts == confusion_matrix(y, scores.argmax(1)).tolist()
    assert page.root.find(".//dd").text == f"{np.mean(scores.argmax(1) == y):.2%}"


def test_the_worst_mistakes_come_first_with_their_own_pictures(highway):
    page, x, y, scores, _ = highway
    worst = np.argsort(scores[np.arange(60), y] / scores.max(1))[:24]
    cards = page.sections["worst-mistakes"].find("div")
    for card, index in zip(cards, worst, strict=True):
        np.testing.assert_array_equal(pixels(card.find("img")), x[index])
        label, predicted, _, name = (part.text for part in card.find("figcaption"))
        assert (label, predicted) == (NAMES[y[index]], f"→ {NAMES[scores[index].argmax()]}")
        assert name == f"index {index}"


def test_the_csv_files_hold_every_mistake_and_the_matrix_as_inert_text(highway):
    page, _, y, scores, _ = highway
    inert = [NAMES[0], f"'{NAMES[1]}", NAMES[2]]
    matrix = confusion_matrix(y, scores.argmax(1)).astype(str).tolist()
    rows = [[name, *row] for name, row in zip(inert, matrix, strict=True)]
    assert table(page.folder / "confusion.csv") == [["label", *inert], *rows]
    head, *rows = table(page.folder / "mistakes.csv")
    assert head == ["input", "label", "predicted", "probability"]
    assert sorted(int(row[0]) for row in rows) == np.flatnonzero(scores.argmax(1) != y).tolist()
    for index, label, predicted, probability in ((int(i), *rest) for i, *rest in rows):
        assert (label, predicted) == (inert[y[index]], inert[scores[index].argmax()])
        assert float(probability) == pytest.approx(scores[index].max(), abs=1e-5)


def test_thresholds_show_their_share_and_accuracy(highway):
    page, _, y, scores, _ = highway
    rows = page.rows("when-to-answer")[2:]
    assert len(rows) > 2
    for threshold, share, accuracy in rows:
        answered = scores.max(1) >= float(threshold)
        assert share == f"{answered.mean():.1%}"
        assert accuracy == f"{np.mean((scores.argmax(1) == y)[answered]):.1%}"


@pytest.mark.parametrize("kind", ["table", "pictures"])
def test_labels_that_the_model_learnt_by_heart_are_doubted(kind, tmp_path, monkeypatch):
    random, y = np.random.default_rng(0), np.arange(120) % 3
    wrong, given = [5, 40, 77, 118], y.copy()
    given[wrong] = (y[wrong] + 1) % 3
    if kind == "table":
        data = pd.DataFrame(random.normal(size=(120, 12)) + 5 * (y[:, None] == np.arange(12) % 3))
        data = data.add_prefix("x").assign(label=np.array([*"abc"])[given])
        data.loc[2, "label"] = None  # It is left out, and later rows keep their numbers.
        keys = [str(row + 1) for row in wrong]
    else:
        x = random.integers(200, size=(120, 6, 6, 3)) + 50 * np.eye(3, dtype=int)[y, None, None]
        data, keys = (x.astype("uint8"), given), list(map(str, wrong))
    options = {"target": "label"} if kind == "table" else {"class_names": [*"abc"], "whiten": False}
    memorising = {"dropout": 0.0, "weight_decay": 0.0, "learning_rate": 0.01, "batch_size": 30}
    model = train(
        "mlp", data, units=64, depth=1, epochs=150, validation=0, **options, **memorising
    ).model
    monkeypatch.setattr(rendering, "render", lambda *_, **__: "")
    inspect(
        model,
        data,
        tmp_path,
        **({} if kind == "table" else {"class_names": [*"abc"]}),
    )
    assert len(table(tmp_path / "mistakes.csv")) == 1
    head, *rows = table(tmp_path / "doubtful_labels.csv")
    assert head == ["input", "label", "suggested", "probability"]
    expected = {(key, "abc"[given[i]], "abc"[y[i]]) for key, i in zip(keys, wrong, strict=True)}
    assert {tuple(row[:3]) for row in rows[:4]} == expected


def test_constant_gates_are_not_drawn(tmp_path):
    model = gated_images()
    model.get_layer("b").set_weights([0 * weight for weight in model.get_layer("b").get_weights()])
    x = RANDOM.integers(256, size=(6, 6, 5, 3), dtype="uint8")
    page = Page(inspect(model, (x, np.arange(6) % 3), tmp_path, class_names=NAMES))
    assert not {"gates", "gate-maps"} & page.sections.keys()


def test_gate_figures_and_maps_match_numpy(highway):
    page, x, _, _, g = highway
    assert float(page.rows("gates")[1][3]) == pytest.approx(g.mean(), abs=1e-3)
    units = [int(cell) for cell in page.rows("gate-maps")[0][2:]]
    assert units == np.argsort(-g[:3].std(axis=(1, 2)).sum(axis=0)).tolist()
    low, high = np.percentile(g[:3], [0.5, 99.5])
    for label, row in enumerate(page.sections["gate-maps"].findall(".//tr")[1:]):
        image, *maps = map(pixels, row.iter("img"))
        np.testing.assert_array_equal(image, x[label])
        shown = low + (high - low) * np.stack(maps, axis=-1) / 255
        np.testing.assert_allclose(shown, g[label][..., units].clip(low, high), atol=0.003)


def test_images_with_no_channel_axis_are_shown(tmp_path):
    model = keras.Sequential([keras.Input((4, 5)), keras.layers.Flatten(), keras.layers.Dense(2)])
    x = RANDOM.random((6, 4, 5), "float32")
    page = Page(inspect(model, (x, 1 - np.asarray(model(x)).argmax(1)), tmp_path))
    assert [pixels(i).shape for i in page.sections["worst-mistakes"].iter("img")] == [
        *[(4, 5)] * 6,
        *[(4, 5, 3)] * 6,
    ]
    assert "learning-curves" not in page.sections


def test_a_table_is_read_as_in_training_and_its_mistakes_are_raw_rows(tmp_path):
    encoder = TableEncoder([Column("<u>size</u>"), Column("hue", categories=("<red>", "blue"))])
    hidden, top = keras.layers.Dense(2, "relu", name="hidden"), keras.layers.Dense(2, "softmax")
    inputs = keras.Input((2,))
    model = keras.Model(inputs, top(hidden(encoder(inputs))))
    hidden.set_weights([np.array([[1, 0], [0, 0], [0, 0]]), np.zeros(2)])
    top.set_weights([np.array([[1, 0], [0, 0]]), np.array([1, 0])])  # It always says "no".
    model = labelled(model, ["no", "yes"], source_options={"target": "y", "decimal": ","})
    table = {"y": ["yes", "no", "yes", "yes"], "hue": ["<red>", "blue", "blue", "new"]}
    frame = pd.DataFrame({**table, "<u>size</u>": [0.5, -1, np.nan, 2]})
    frame.to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)

    page = Page(inspect(model, tmp_path / "t.csv", tmp_path / "new" / "folder"))
    assert [row[:1] + row[5:] for row in page.rows("worst-mistakes")] == [
        ["Example", "<u>size</u>", "hue"],
        ["row 4", "2", "unknown"],
        ["row 1", "0.5", "<red>"],
        ["row 3", "missing", "blue"],
    ]
    assert page.rows("hidden-layers")[1] == ["hidden", "2", "1", "50.0%", "75.0%"]
    assert "gates" not in page.sections


def test_many_classes_get_a_picture_and_their_commonest_confusions(tmp_path):
    model = keras.Sequential([keras.Input((300,)), keras.layers.Softmax()])
    said, labels = np.r_[np.arange(300), 7, 7, 9], np.r_[np.arange(300), 299, 299, 5]
    page = Page(inspect(model, (np.eye(300, dtype="float32")[said], labels), tmp_path))
    assert page.rows("confusion-matrix")[1:] == [["299", "7", "2", "67%"], ["5", "9", "1", "50%"]]
    assert page.rows("confusion-matrix", 1)[1] == ["299", "3", "33.3%"]
    assert "2 by 2" in page.sections["confusion-matrix"].find("p").text


def test_a_survey_spans_batches_and_keeps_a_bounded_sample(monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_LIMITS", (50, 50))
    x = RANDOM.normal(size=(9000, 2)).astype("float32")
    model = keras.Sequential([keras.Input((2,)), keras.layers.Softmax()])
    found = survey.survey(ModelSpec(model), Indexed(x, np.zeros(9000, "int32"), np.arange(9000)))
    assert [m.position for m in found.mistakes[:24]] == np.argsort(x[:, 0] - x[:, 1])[:24].tolist()
    assert (len(found.outcomes), len(found.mistakes)) == (9000, (x[:, 0] < x[:, 1]).sum())
    drawn = np.flatnonzero((x[:, None] == found.inputs).all(axis=2).any(axis=1))
    assert len(drawn) == 50 and drawn[0] < 3000 and drawn[-1] > 6000


def linear(kernel, activation=None):
    head = keras.layers.Dense(len(kernel[0]), activation, use_bias=False)
    model = keras.Sequential([keras.Input((len(kernel),)), head])
    head.set_weights([np.array(kernel)])
    return model


def test_a_regression_shows_residuals_and_the_columns_that_matter(tmp_path):
    x = RANDOM.normal(size=(4000, 3)).astype("float32")
    y = x @ [1, 0, 3]
    y[17] += 50
    page = Page(inspect(linear([[1], [0], [3]]), (x, y), tmp_path, task="regression"))
    assert "residuals" in page.sections
    assert not {"confusion-matrix", "calibration"} & page.sections.keys()
    assert float(page.root.find(".//dd").text) == pytest.approx(50 / 4000**0.5, abs=1e-3)
    assert page.rows("worst-mistakes")[1][::3][:2] == ["index 17", "-50.0000"]
    assert table(tmp_path / "doubtful_labels.csv")[1][0] == "17"
    # A standard normal feature of weight w contributes w √(2 / π) on average.
    columns, sizes = zip(*page.rows("columns-that-matter")[1:], strict=True)
    assert columns == ("2", "0", "1")
    assert list(map(float, sizes)) == pytest.approx([2.4, 0.8, 0], rel=0.15, abs=1e-5)


def test_several_labels_are_scored_each_and_calibrated_together(tmp_path):
    x = RANDOM.normal(size=(500, 2)).astype("float32")
    p = 1 / (1 + np.exp(-2 * x))
    y = (RANDOM.random(p.shape) < p**2).astype("int32")
    page = Page(inspect(linear(2 * np.eye(2), "sigmoid"), (x, y), tmp_path, task="multilabel"))
    assert [float(row[4]) for row in page.rows("scores")[1:]] == pytest.approx(
        f1_score(y, p > 0.5, average=None), abs=1e-4
    )
    true, claimed = calibration_curve(y.ravel(), p.ravel(), n_bins=10)
    gap = np.average(abs(true - claimed), weights=np.histogram(p, 10, (0, 1))[0])
    assert page.sections["calibration"].find("p").text.endswith(f"{gap:.1%}.")
    surprise = -np.log(np.where(y, p, 1 - p)) * ((p > 0.5) != y)
    assert page.rows("worst-mistakes")[1][0] == f"index {surprise.sum(1).argmax()}"


def test_pictures_are_named_by_their_files_and_embeddings_show_their_neighbours(tmp_path):
    for name, level in {"a/dark": 10, "a/dim": 30, "b/&lt;bright": 250, "b/odd": 20}.items():
        (path := tmp_path / "photos" / f"{name}.png").parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.array([[level, 100]], "uint8")).save(path)
    flat = [keras.Input((1, 2, 1)), keras.layers.Flatten()]
    page = Page(inspect(keras.Sequential(flat), tmp_path / "photos", tmp_path, task="embedding"))
    first = page.sections["embeddings"].find(".//tr")
    assert [image.get("title") for image in first.iter("img")] == [
        *("dark.png in a", "odd.png in b", "dim.png in a", "&lt;bright.png in b")
    ]
    assert "worst-mistakes" not in page.sections

    model = keras.Sequential([*flat, linear([[0, 1], [1, 0]], "softmax")])
    page = Page(inspect(model, tmp_path / "photos", tmp_path, class_names=["a", "b"]))
    assert [c[-1].text for c in page.sections["worst-mistakes"].find("div").iter("figcaption")] == [
        "odd.png in b"
    ]


def test_a_refusal_leaves_the_earlier_report(tmp_path):
    report = tmp_path / "report.html"
    report.write_text(earlier := "<footer>keras_highway 0.2.0</footer>")
    data = (np.ones((4, 3), "float32"), np.arange(4) % 2)
    model = zoo.mlp(input_shape=(3,), units=2, classes=2)
    with pytest.raises(UserError, match="is a file"):
        inspect(model, data, report)
    with pytest.raises(UserError, match="one output"):
        inspect(keras.Sequential([keras.Input((3,)), keras.layers.Reshape((3, 1))]), data, tmp_path)
    model.layers[-1].bias.assign([np.nan, 0])
    with pytest.raises(UserError, match="NaN"):
        inspect(model, data, tmp_path)
    assert [path.read_text() for path in tmp_path.glob("[!.]*")] == [earlier]
