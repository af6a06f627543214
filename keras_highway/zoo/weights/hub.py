"""Weights that timm publishes on the Hugging Face hub. This module does not import Keras."""

import dataclasses
from collections.abc import Callable
from typing import Any

from keras_highway._files import checksum
from keras_highway._text import note
from keras_highway.errors import UserError, first_line
from keras_highway.zoo.weights import pretrained

FILE = "model.safetensors"
CLASS_NAMES = tuple((pretrained.FOLDER / "imagenet-classes.txt").read_text("utf-8").splitlines())
"""ImageNet's classes: WordNet's first word for each, unless two classes would share it."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class HubWeights(pretrained.Weights):
    """Weights that are downloaded once, into the cache of `huggingface_hub`."""

    repository: str
    revision: str
    """A commit, so that a new upload changes nothing."""
    megabytes: int
    convert: Callable[[dict[str, Any]], dict[str, list[Any]]] | None = None
    """Maps timm's tensors to each layer's arrays. By default they are read as a ResNet's."""

    def arrays(self) -> dict[str, list[Any]]:
        from keras_highway.zoo.weights import timm_weights

        if checksum(path := self.file()) != self.sha256:
            raise UserError(
                f"{path} does not match its checksum; remove it with "
                f"`hf cache rm model/{self.repository}`, and it is downloaded again"
            )
        return timm_weights.read(path, convert=self.convert)

    def file(self) -> str:
        """Return the path in the cache. With a pinned revision, a cached file needs no network."""
        import huggingface_hub

        cached = huggingface_hub.try_to_load_from_cache(
            self.repository, FILE, revision=self.revision
        )
        if not (cached or huggingface_hub.constants.HF_HUB_OFFLINE):
            note(f"Downloading {self.repository} from the Hugging Face hub, {self.megabytes} MB")
        try:
            return huggingface_hub.hf_hub_download(self.repository, FILE, revision=self.revision)
        except Exception as error:  # Its HTTP library, and so its errors, differ by version.
            raise UserError(
                f"cannot download {FILE} of {self.repository} ({first_line(error)}); run this on a "
                "machine with a network and copy its ~/.cache/huggingface here, or fetch the file "
                "elsewhere, name the model, and give its path as the weights"
            ) from error
