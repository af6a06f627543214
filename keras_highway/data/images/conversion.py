"""From an image file or array to a model's input: the one path of training and prediction.

In order: upright by EXIF, 16 bits to 8, transparency on white, grey or RGB, crop, resize.
"""

import collections
import contextlib
import math
import os
import struct
from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

import numpy as np
from PIL import ExifTags, Image

from keras_highway.errors import UserError

PIXEL_LIMIT = 80_000_000
BACKGROUND = 255
"""The grey level, white, that shows through transparent pixels."""
DEFAULT_SIDE = 64
"""Images larger than this, or of mixed sizes, are trained on at this size unless one is set."""
LUMA = np.array([0.299, 0.587, 0.114], "float32")
"""The weights by which Pillow makes grey."""
FORMATS = ("PNG", "JPEG", "WEBP", "BMP", "TIFF", "GIF", "PPM", "AVIF")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif"),
    *(".ppm", ".pgm", ".pbm", ".avif"),
)

_FILTER = Image.Resampling.BILINEAR  # Pillow widens it when shrinking, so it antialiases.
_DRAFT_MARGIN = 8
"""How many times the wanted size a JPEG keeps when it is decoded at a smaller scale."""
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
"""What sets an image of each EXIF orientation upright."""
_DAMAGE = (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error)

File = str | os.PathLike[str] | IO[bytes]


class Form(NamedTuple):
    """What examples are brought to: a shape, channels last, and a crop as `Metadata` has it."""

    shape: tuple[int, ...]
    crop: float | None = None


class Usual(NamedTuple):
    """What some image files are like."""

    shape: tuple[int, int, int]
    """To train on: the size of most if it is small, and grey if all are."""
    size: tuple[int, int]
    """Their median height and width."""


class Unreadable(UserError):
    """A file gives no image. The message is the cause alone; the caller knows the file's name."""


def read(file: File, form: Form) -> np.ndarray:
    """The image in `file`, as uint8 of `form.shape`."""
    with _opened(file) as image:
        _draft(image, form)
        return _pixels(_opaque(_eight_bit(_upright(image))), form)


def convert(pixels: np.ndarray, form: Form) -> np.ndarray:
    """An image of (height, width, channels), uint8 or float32, in `form` and the same type."""
    if pixels.dtype == np.uint8 and pixels.shape[2] in (1, 3):
        return _pixels(Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels), form)
    if pixels.shape[2] == 3 and form.shape[2] == 1:
        pixels = pixels @ LUMA[:, None]
    planes = [_sized(Image.fromarray(plane), form) for plane in np.moveaxis(pixels, 2, 0)]
    return np.broadcast_to(np.stack([np.asarray(plane) for plane in planes], 2), form.shape)


def window(height: int, width: int, form: Form) -> tuple[int, int, int, int]:
    """The top, left, height and width of the part of an image that is resized.

    An image that already has the input's size is never cropped.
    """
    if form.crop is None or (height, width) == form.shape[:2]:
        return 0, 0, height, width
    scale = form.crop * min(height / form.shape[0], width / form.shape[1])
    rows, columns = (max(1, round(side * scale)) for side in form.shape[:2])
    return (height - rows) // 2, (width - columns) // 2, rows, columns


def usual(files: Iterable[File]) -> Usual:
    sizes: collections.Counter[tuple[int, int]] = collections.Counter()
    grey = True
    for file in files:
        with contextlib.suppress(Unreadable), _opened(file) as image:
            # Turning a large one would mean decoding it.
            width, height = (_upright(image) if is_small(image.size) else image).size
            sizes[height, width] += 1
            grey &= image.mode != "P" and Image.getmodebase(image.mode) == "L"
    common = [size for size, n in sizes.items() if 2 * n > sizes.total() and is_small(size)]
    default = DEFAULT_SIDE, DEFAULT_SIDE
    height, width = np.median(list(sizes.elements()) or [default], axis=0).astype(int).tolist()
    return Usual((*(common[0] if common else default), 1 if grey else 3), (height, width))


def is_small(size: tuple[int | None, ...]) -> bool:
    """Whether images of this size are trained on as they are."""
    return all(side is not None and side <= DEFAULT_SIDE for side in size)


@contextlib.contextmanager
def _opened(file: File) -> Iterator[Image.Image]:
    too_large = f"past the limit of {PIXEL_LIMIT // 10**6} million pixels"
    Image.init()
    known = [name for name in FORMATS if name in Image.OPEN]
    try:
        with Image.open(file, formats=known) as image:
            if image.width * image.height > PIXEL_LIMIT:
                raise Unreadable(too_large)
            yield image
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise Unreadable(too_large) from None
    except Image.UnidentifiedImageError:
        if "AVIF" not in known and str(file).lower().endswith(".avif"):
            raise Unreadable("AVIF needs Pillow 11.3 or later") from None
        raise Unreadable("empty, or not an image") from None
    except _DAMAGE as error:
        raise Unreadable(getattr(error, "strerror", None) or str(error)) from error


def _draft(image: Image.Image, form: Form) -> None:
    """Has a large JPEG decoded at a smaller scale, which is faster, where no edge would move."""
    spare = min(image.size) // (_DRAFT_MARGIN * max(form.shape[:2]))
    scale = math.gcd(*image.size, 1 << max(spare.bit_length() - 1, 0), 8)
    if form.crop is None and scale > 1:
        image.draft(None, (image.width // scale, image.height // scale))


def _upright(image: Image.Image) -> Image.Image:
    """`ImageOps.exif_transpose` also writes the tags back, and fails on any of an odd type."""
    image.load()  # This turns a TIFF, and drops its tag.
    if image.format in ("JPEG", "MPO"):  # Older Pillows look for XMP only under this key.
        image.info["XML:com.adobe.xmp"] = image.info.get("xmp", b"").decode("latin-1")
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def _eight_bit(image: Image.Image) -> Image.Image:
    """Pillow narrows 16-bit colour as it reads it, but would clip 16-bit grey."""
    if not image.mode.startswith(("I", "F")):
        return image
    if not image.mode.startswith("I;16") and (image.mode, image.format) != ("I", "PPM"):
        raise Unreadable("its pixels are not unsigned, of 8 or 16 bits, so their range is unknown")
    return Image.fromarray((np.asarray(image) >> 8).astype("uint8"))


def _opaque(image: Image.Image) -> Image.Image:
    if not image.has_transparency_data:
        return image
    background = Image.new("RGBA", image.size, (BACKGROUND, BACKGROUND, BACKGROUND, 255))
    return Image.alpha_composite(background, image.convert("RGBA"))


def _pixels(image: Image.Image, form: Form) -> np.ndarray:
    mode = "L" if form.shape[2] == 1 else "RGB"
    image = image if image.mode == mode else image.convert(mode)
    return np.asarray(_sized(image, form)).reshape(form.shape)


def _sized(image: Image.Image, form: Form) -> Image.Image:
    size = form.shape[1], form.shape[0]
    if image.size == size:
        return image
    if form.crop is not None:
        top, left, height, width = window(image.height, image.width, form)
        image = image.crop((left, top, left + width, top + height))
    return image.resize(size, _FILTER)
