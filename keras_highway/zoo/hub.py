"""timm's ImageNet weights on the Hugging Face hub. Nothing here imports Keras.

They are the `a1` weights of Wightman, Touvron and Jégou (2021), under the Apache License 2.0.
"""

import dataclasses
import hashlib
from typing import Any

from keras_highway._text import note
from keras_highway.errors import UserError
from keras_highway.zoo import pretrained

FILE = "model.safetensors"
CROP = 0.95
SHAPE = (224, 224, 3)
CLASS_NAMES = tuple((pretrained.FOLDER / "imagenet-classes.txt").read_text("utf-8").splitlines())
"""The first of WordNet's words for each class, unless two classes would share it."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class HubWeights(pretrained.Weights):
    """Weights that are downloaded once, into the cache of `huggingface_hub`."""

    repository: str

    def arrays(self) -> dict[str, list[Any]]:
        from keras_highway.zoo import timm_weights

        with open(path := self.file(), "rb") as file:
            if hashlib.file_digest(file, "sha256").hexdigest() != self.sha256:
                raise UserError(
                    f"{path} does not match its checksum; remove it with "
                    f"`hf cache rm model/{self.repository}`, and it is downloaded again"
                )
        return timm_weights.read(path)

    def file(self) -> str:
        """The path in the cache. The network is used only if the file is not there."""
        import huggingface_hub as hub

        if isinstance(cached := hub.try_to_load_from_cache(self.repository, FILE), str):
            return cached
        url = hub.hf_hub_url(self.repository, FILE)
        try:
            # A download would go on trying for half a minute where there is no network.
            hub.get_hf_file_metadata(url, timeout=hub.constants.HF_HUB_ETAG_TIMEOUT)
            note(f"downloading {self.repository} ({self.licence}), by Ross Wightman and others")
            return hub.hf_hub_download(self.repository, FILE)
        except Exception as error:  # Its HTTP library, and so its errors, differ by version.
            raise UserError(
                f"cannot download {url} ({type(error).__name__}); connect to the network, or "
                "fetch that file elsewhere and give its path as the weights"
            ) from error


def _imagenet(depth: int, sha256: str) -> HubWeights:
    return HubWeights(
        model=f"hwgc_resnet{depth}",
        name="imagenet",
        repository=f"timm/resnet{depth}.a1_in1k",
        sha256=sha256,
        input_shape=SHAPE,
        class_names=CLASS_NAMES,
        architecture={},
        crop=CROP,
        licence="Apache-2.0",
    )


IMAGENET = (
    _imagenet(18, "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"),
    _imagenet(34, "829a220f9529d2b1ffdc8719d3273463001e0daf411eaf1916865d9db62c0ed2"),
    _imagenet(50, "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb"),
)
