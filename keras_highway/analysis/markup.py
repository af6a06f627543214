"""HTML in which all text is escaped unless this module made it, and pictures are inline."""

import base64
import html
import io
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

THUMBNAIL = 128


class Html(str):
    """Markup, as opposed to text."""


def join(parts: Iterable[object]) -> Html:
    return Html("".join(p if isinstance(p, Html) else html.escape(str(p)) for p in parts))


def tag(name: str, *children: object, **attributes: object) -> Html:
    """An element. Write the attribute `class` as `class_`."""
    pairs = (f' {key.rstrip("_")}="{html.escape(str(v))}"' for key, v in attributes.items())
    opening = f"<{name}{''.join(pairs)}>"
    return Html(opening if name == "img" else f"{opening}{join(children)}</{name}>\n")


def table(head: Sequence[object], rows: Iterable[Sequence[object]], words: int = 1) -> Html:
    """A table that scrolls if it is large. Its first `words` columns are text, the rest numbers."""

    def row(kind: str, cells: Sequence[object]) -> Html:
        styles = ("word" if i < words else "number" for i in range(len(cells)))
        return tag("tr", *(tag(kind, c, class_=s) for c, s in zip(cells, styles, strict=True)))

    body = tag("tbody", *(row("td", cells) for cells in rows))
    return scrolling(tag("table", tag("thead", row("th", head)), body, class_="list"))


def scrolling(content: Html) -> Html:
    return tag("div", content, class_="scroll")


def bar(text: str, share: float) -> Html:
    """`text`, beside a bar of which `share` is filled."""
    return join([text, tag("span", tag("i", style=f"width: {share:.1%}"), class_="bar")])


def plot(figure: Figure, description: str) -> Html:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=160, facecolor="white", metadata={"Software": None})
    width = round(figure.get_figwidth() * 100)
    return tag("img", src=_address(buffer), alt=description, width=width, class_="plot")


def picture(pixels: np.ndarray, description: str) -> Html:
    """A thumbnail of uint8 pixels, grey (height, width) or colour (height, width, 3)."""
    image = Image.fromarray(pixels)
    image.thumbnail((THUMBNAIL, THUMBNAIL))
    buffer = io.BytesIO()
    image.save(buffer, "png")
    return tag("img", src=_address(buffer), alt=description, title=description, class_="pixels")


def photograph(image: np.ndarray, description: str) -> Html:
    """A model's input image. Numbers that are not 8-bit pixels are stretched over that range."""
    shown = image if image.shape[-1] == 3 else image.mean(axis=-1)
    if image.dtype != np.uint8:
        shown = 255 * (shown - shown.min()) / (np.ptp(shown) or 1)
    return picture(shown.astype(np.uint8), description)


def _address(png: io.BytesIO) -> str:
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
