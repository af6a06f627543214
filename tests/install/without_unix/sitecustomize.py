"""A Python process with this folder on its path lacks what Windows lacks."""

import os
import sys
import warnings

for module in ("fcntl", "resource"):
    sys.modules[module] = None
for function in ("preadv", "pread", "pwrite", "sched_getaffinity", "killpg"):
    if hasattr(os, function):
        delattr(os, function)
# On Windows, text that names no encoding is not UTF-8.
warnings.filterwarnings("error", category=EncodingWarning, module="keras_highway")
