"""The public interface of release 0.1.0 is still there. It may have grown."""

import json

import pytest
from release import cases, interface
from release.cases import assert_holds

from keras_highway import zoo

RELEASED = cases.read_json(cases.FORMAT1 / "interface.json")


def test_public_names():
    assert_holds(interface.names(), RELEASED["names"])


def test_every_released_call_still_means_the_same():
    arguments = interface.arguments()
    for name, released in RELEASED["arguments"].items():
        now = arguments[name]
        for key, argument in now.items():
            if released.get(key, {}).get("default") == interface.REQUIRED:
                argument["default"] = interface.REQUIRED  # It may have gained a default.
            elif key not in released:
                assert argument.get("default") != interface.REQUIRED, f"{name} now needs {key}"
    assert_holds(arguments, RELEASED["arguments"])


@pytest.mark.parametrize(("name", "defaults"), RELEASED["model arguments"].items())
def test_model_arguments_and_their_defaults(name, defaults):
    def layers(**arguments):
        shape = (16, 16, 1) if "width" in defaults else (8,)
        model = zoo.create_model(name, input_shape=shape, **arguments)
        return [(type(layer), layer.get_config() | {"name": ""}) for layer in model.layers]

    assert layers(**defaults) == layers()


def test_layer_configs():
    configs = json.loads(json.dumps(interface.layer_configs(RELEASED["layers"])))
    assert_holds(configs, RELEASED["layers"], tolerance=0)


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_command_flags(name):
    now, released = interface.command(name), RELEASED["commands"][name]
    for spelling, flag in now["flags"].items():
        was_required = released["flags"].get(spelling, {}).get("required", False)
        assert was_required or not flag["required"], f"{name} now needs {spelling}"
        flag["required"] = was_required
    assert_holds(now, released)


def test_shipped_models_weights_and_recipes():
    assert_holds(interface.listed(), RELEASED["list"])
    assert set(zoo.list_models()) >= set(RELEASED["list"]["models"])


@pytest.mark.parametrize("name", RELEASED["jobs"])
def test_options_results_files_and_serving_signatures(name, tmp_path):
    assert_holds(interface.JOBS[name](tmp_path), RELEASED["jobs"][name])


def test_the_comparison_allows_additions_and_nothing_else():
    released = {"a": {"b": [1.0, "x"]}}
    assert not cases.differences({"a": {"b": [1.00001, "x"], "c": 0}, "d": 0}, released)
    for changed in ([1.1, "x"], [float("nan"), "x"], [1.0, "y"], [1.0], [1.0, "x", 0], None):
        assert cases.differences({"a": {"b": changed}}, released)
    assert cases.differences({"a": {}}, released) == ["/a/b is gone"]
