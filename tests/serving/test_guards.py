"""What a SavedModel makes of odd and wrong requests in the C++ loader, which checks nothing."""

import io
import struct
import zlib

import keras
import numpy as np
import pytest
from PIL import Image

import keras_highway
from keras_highway import serving
from keras_highway.layers.table import Column
from keras_highway.zoo import assembly, loading

pytestmark = pytest.mark.usefixtures("verified_here")


@pytest.fixture(scope="module")
def session(small_version, load):
    return load(small_version)


def serve(session, *files):
    return session.run({"image_bytes": np.array(files, object)}, "serve_bytes")


def encoded(format, **options):
    coarse = np.random.default_rng(0).integers(256, size=(4, 5, 3), dtype="uint8")
    file = io.BytesIO()
    Image.fromarray(coarse).resize((50, 30), Image.Resampling.BICUBIC).save(file, format, **options)
    return file.getvalue()


def exif(orientation, order, kind="H"):
    """A camera's name, then the orientation, as a short or a long number."""
    entries = struct.pack(f"{order}HHI4s", 0x010F, 2, 4, b"abc\0")
    entries += struct.pack(f"{order}HHI{kind}", 0x0112, 3 + (kind == "I"), 1, orientation)
    start = {"<": b"II", ">": b"MM"}[order] + struct.pack(f"{order}HIH", 42, 8, 2)
    return b"Exif\0\0" + start + entries.ljust(28, b"\0")


def segment(marker, content):
    return struct.pack(">HH", marker, 2 + len(content)) + content


def chunk(kind, content):
    checksum = struct.pack(">I", zlib.crc32(kind + content))
    return struct.pack(">I", len(content)) + kind + content + checksum


def assert_as_predict(small, session, files, folder):
    paths = [folder / f"{index}.jpg" for index in range(len(files))]
    for path, file in zip(paths, files, strict=True):
        path.write_bytes(file)
    predicted, served = keras_highway.predict_frame(small, paths), serve(session, *files)
    expected = predicted.filter(like="probability_").to_numpy()
    assert served["labels"].tolist() == predicted["label"].tolist()
    np.testing.assert_allclose(served["probabilities"], expected, atol=0.005)
    return expected


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("order", "<>")
def test_every_orientation_gets_the_label_of_predict(format, order, small, session, tmp_path):
    files = [encoded(format, exif=exif(turn, order)) for turn in range(1, 9)]
    expected = assert_as_predict(small, session, files, tmp_path)
    apart = np.abs(expected[:, None] - expected).max(axis=2) + np.eye(8)
    assert apart.min() > 0.03, "the model must tell the orientations apart"


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
def test_odd_headers_are_read_as_predict_reads_them(small, session, tmp_path):
    plain, turned = encoded("JPEG"), encoded("JPEG", exif=exif(6, "<"))
    xmp = b'http://ns.adobe.com/xap/1.0/\0<x tiff:Orientation="8"/>'
    headers = [
        segment(0xFFE1, exif(6, ">", "I")),
        segment(0xFFE1, exif(0, "<")),
        segment(0xFFE1, exif(9, "<")),
        segment(0xFFE1, exif(6, "<")[:20]),
        segment(0xFFE1, b"Exif\0\0II*\0\xff\xff\xff\xff"),
        segment(0xFFE1, xmp),
        segment(0xFFE1, xmp) + segment(0xFFE1, exif(3, ">")),
        segment(0xFFE2, bytes(65_000)) * 3 + b"\xff\xff" + segment(0xFFE1, exif(5, "<")),
        segment(0xFFED, turned),  # A thumbnail, with an orientation of its own.
    ]
    files = [plain[:2] + header + plain[2:] for header in headers] + [plain + turned]
    png = encoded("PNG")
    files.append(png[:-12] + chunk(b"eXIf", exif(6, ">")[6:]) + png[-12:])
    assert_as_predict(small, session, files, tmp_path)


@pytest.mark.parametrize("format", ["WebP", "BMP", "GIF", "TIFF"])
def test_a_format_that_cannot_be_decoded_is_named(format, session):
    with pytest.raises(RuntimeError, match=f"JPEG and PNG files, and this one is.*{format}"):
        serve(session, encoded("PNG"), encoded(format))


def test_400_megapixels_are_refused_from_the_header(session):
    """Neither file holds those pixels, so a decoder would give another error."""
    png, jpeg = encoded("PNG"), encoded("JPEG")
    png = png[:8] + chunk(b"IHDR", struct.pack(">II", 20_000, 20_000) + png[24:29]) + png[33:]
    jpeg = jpeg.replace(struct.pack(">BHH", 8, 30, 50), struct.pack(">BHH", 8, 20_000, 20_000))
    for file in (png, jpeg):
        with pytest.raises(RuntimeError, match="past the limit of 80 million pixels"):
            serve(session, file)


@pytest.mark.parametrize(
    "shape", [(2, 12, 16, 1), (2, 24, 16, 3), (2, 12, 1, 3), (2, 16, 12, 3), (12, 16, 3), ()]
)
def test_images_of_another_shape_are_refused(shape, session):
    for signature, dtype in (("serving_default", "float32"), ("serve_uint8", "uint8")):
        with pytest.raises(RuntimeError, match=r"expected shape \[\?,12,16,3\]"):
            session.run({"images": np.zeros(shape, dtype)}, signature)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_an_image_that_is_not_finite_is_refused(value, session):
    images = np.zeros((2, 12, 16, 3), "float32")
    images[1, 0, 0, 0] = value
    with pytest.raises(RuntimeError, match="the input is not finite"):
        session.run({"images": images})


def test_an_empty_batch_gives_empty_outputs(session):
    images = np.zeros((0, 12, 16, 3), "uint8")
    for answer in (
        session.run({"images": images.astype("float32")}),
        session.run({"images": images}, "serve_uint8"),
        serve(session),
    ):
        shapes = {name: values.shape for name, values in answer.items()}
        assert shapes == {"probabilities": (0, 8), "class_ids": (0,), "labels": (0,)}


def test_a_table_of_numbers_takes_only_its_own_width(load, tmp_path):
    interface = assembly.Interface(input_shape=(4,), classes=2, columns=tuple(map(Column, "abcd")))
    model = assembly.build("zlin_higgs", {"units": 8, "bottleneck": 4}, interface)
    session = load(serving.export(model, tmp_path))
    with pytest.raises(RuntimeError, match=r"expected shape \[\?,4\]"):
        session.run({"features": np.ones((4, 1), "float32")})
    for count in (0, 2):
        answer = session.run({"features": np.full((count, 4), np.nan, "float32")})["probabilities"]
        assert answer.shape == (count, 2) and np.isfinite(answer).all()


def test_columns_must_be_of_one_length(table_model, load, tmp_path):
    session = load(serving.export(table_model, tmp_path))
    request = {c.name: np.ones(2, "float32") for c in loading.describe(table_model).columns}
    request["colour"] = np.array(["red", "red"], object)
    wrong = [request | {"class": np.ones(shape, "float32")} for shape in (1, (2, 1), ())]
    wrong += [request | {"colour": request["colour"][:1]}]
    wrong += [{name: values[:, None] for name, values in request.items()}]
    for inputs in wrong:
        with pytest.raises(RuntimeError, match=r"Shapes of all inputs must match|expected shape"):
            session.run(inputs)
    assert session.run({k: v[:0] for k, v in request.items()})["probabilities"].shape == (0, 3)


def test_one_input_is_not_broadcast_over_the_examples_of_another(load, tmp_path):
    a, b = keras.Input((2,), name="a"), keras.Input((2,), name="b")
    session = load(serving.export(keras.Model([a, b], keras.ops.softmax(a + b)), tmp_path))
    with pytest.raises(RuntimeError, match="as many examples"):
        session.run({"a": np.ones((3, 2), "float32"), "b": np.ones((1, 2), "float32")})
