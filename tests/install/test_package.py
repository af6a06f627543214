"""What pyproject.toml promises."""

import re
import tomllib
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
EXTRAS = SETTINGS["project"]["optional-dependencies"]
NEEDED = [Requirement(line) for line in SETTINGS["project"]["dependencies"]]
NEEDED += [Requirement(line) for extra in ("gpu", "onnx", "litert") for line in EXTRAS[extra]]


def pins(file):
    found = re.findall(r"(?m)^([\w-]+)==(.*)$", (ROOT / file).read_text("utf-8"))
    return {canonicalize_name(name): version for name, version in found}


def test_every_lower_bound_is_the_version_that_is_tested():
    oldest = pins("constraints-oldest.txt")
    for needed in NEEDED:
        (bound,) = (rule.version for rule in needed.specifier if rule.operator == ">=")
        assert f"{oldest[needed.name]}.".startswith(f"{bound}."), needed


def test_the_ranges_hold_the_newest_set_and_the_stacks_that_users_have():
    ranges = {needed.name: needed.specifier for needed in NEEDED}
    newest = pins("constraints.txt")
    assert [name for name in ranges if newest[name] not in ranges[name]] == []
    assert all(f"2.{minor}.0" in ranges["tensorflow"] for minor in range(18, 24))
    for name, version in {"keras": "3.8.0", "numpy": "2.0.0", "pandas": "2.2.0"}.items():
        assert version in ranges[name]
    assert "tensorflow-serving-api" not in ranges, "each release of it needs its own TensorFlow"


def test_the_gpu_extra_brings_cuda_on_linux_only():
    (cuda,) = map(Requirement, EXTRAS["gpu"])
    assert (cuda.name, cuda.extras) == ("tensorflow", {"and-cuda"})
    systems = ("linux", "darwin", "win32")
    assert [s for s in systems if cuda.marker.evaluate({"sys_platform": s})] == ["linux"]


def test_every_file_of_the_package_goes_into_the_wheel():
    patterns = ["*.py", "*.pyc", ".*", *SETTINGS["tool"]["setuptools"]["package-data"]["*"]]
    files = [path for path in (ROOT / "keras_highway").rglob("*") if path.is_file()]
    assert [path for path in files if not any(map(path.match, patterns))] == []
