"""Renders the report's Jinja2 templates. They escape all text and embed all images."""

import base64
import io

import jinja2
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from keras_highway._text import figure, metric_title, score

THUMBNAIL_SIDE = 128


def render(template: str, **variables: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["score"] = score
    environment.filters |= {
        "commas": "{:,}".format,
        "percent": "{:.1%}".format,
        "number": figure,
        "brief": lambda value: f"{value:,.0f}" if abs(value) >= 10 else f"{value:.2g}",
        "metric_title": metric_title,
        "plot_uri": _plot_uri,
        "image_uri": _image_uri,
    }
    return environment.get_template(template).render(variables)


def _plot_uri(plot: Figure) -> str:
    buffer = io.BytesIO()
    plot.savefig(buffer, format="png", dpi=160, facecolor="white", metadata={"Software": None})
    return _data_uri(buffer)


def _image_uri(image: np.ndarray) -> str:
    """Encode a thumbnail of a channels-last image. Types other than uint8 are scaled to 0–255."""
    pixels = image if image.shape[-1] == 3 else image.mean(axis=-1)
    if image.dtype != np.uint8:
        pixels = 255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)
    thumbnail = Image.fromarray(pixels.astype(np.uint8))
    thumbnail.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
    buffer = io.BytesIO()
    thumbnail.save(buffer, "png")
    return _data_uri(buffer)


def _data_uri(png: io.BytesIO) -> str:
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
