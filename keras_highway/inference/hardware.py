"""What this machine computes on, and the precision that is fastest there."""

import functools
import os
import platform
import re
from pathlib import Path

import keras


@functools.cache
def gpu() -> tuple[str, int] | None:
    """The name and major compute capability of the backend's first GPU, if it has one."""
    backend = keras.backend.backend()
    if backend == "tensorflow":
        import tensorflow as tf

        for device in tf.config.get_visible_devices("GPU"):
            details = tf.config.experimental.get_device_details(device)
            return details.get("device_name", "GPU"), details.get("compute_capability", (0,))[0]
    elif backend == "jax":
        import jax

        device = jax.local_devices()[0]
        if device.platform == "gpu":
            major = str(getattr(device, "compute_capability", "")).partition(".")[0]
            return device.device_kind, int(major) if major.isdecimal() else 0
    elif backend == "torch":
        import torch

        if torch.cuda.is_available():
            return torch.cuda.get_device_name(), torch.cuda.get_device_capability()[0]
    return None


def _cpu(field: str) -> str:
    """A field of Linux's description of the CPU, or "" on other systems."""
    path = Path("/proc/cpuinfo")
    found = re.search(rf"^{field}\s*: (.*)$", path.read_text() if path.exists() else "", re.M)
    return found[1] if found else ""


def policy(precision: str) -> str:
    """The dtype policy for a recipe's `precision`."""
    if precision != "auto":
        return precision
    if device := gpu():
        return {7: "mixed_float16"}.get(device[1], "mixed_bfloat16" if device[1] > 7 else "float32")
    native = {"avx512_bf16", "amx_bf16"} & set(_cpu("flags").split())
    onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
    fast = native and onednn and keras.backend.backend() == "tensorflow"
    return "mixed_bfloat16" if fast else "float32"


def describe() -> str:
    device = gpu()
    return (
        device[0]
        if device
        else f"{_cpu('model name') or platform.machine()}, {os.cpu_count()} cores"
    )
