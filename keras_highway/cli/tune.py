"""Search for a model's best settings, or resume that search.

Settings come from the flags, else from the space, else from the recipe. One that a flag or --set
gives is not searched. For hyperband, --epochs is the length of the longest trial.
"""

import argparse
import collections

from keras_highway._text import score
from keras_highway.cli import _options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_training(parser, "search")
    add = parser.add_argument
    add("--space", metavar="FILE", help="a TOML file of what to vary (default: the model's own)")
    add("--oracle", metavar="NAME", help="random (the default), grid, bayesian or hyperband")
    add("--trials", type=int, metavar="N", help="at most (default: 10; grid and hyperband: all)")
    add("--workers", type=int, metavar="N", help="trials to run at once on this machine")
    add("--max-parameters", type=float, metavar="N", help="skip larger models")
    add("--max-latency", type=float, metavar="MS", help="skip slower models")
    add("--ensemble", type=int, metavar="N", help="make best.keras the mean of the N best trials")


def run(arguments: argparse.Namespace) -> None:
    from keras_highway.tuning import search

    given = _options.keywords(arguments)
    result = search(given.pop("model", None), given.pop("data", None), **given)
    counts = collections.Counter(trial["status"] for trial in result.trials)
    print("trials:", ", ".join(f"{count} {status}" for status, count in sorted(counts.items())))
    if best := result.best:
        settings = ", ".join(f"{key}={value}" for key, value in result.settings.items())
        print(f"best: trial {best['trial']}, with {settings}")
        print(f"validation {result.metric}: {score(result.metric, best['score'])}")
        print(f"cost: {best['parameters']:,} parameters, {best['latency_ms']} ms a call")
        if ensemble := result.ensemble:
            trials, found = ", ".join(map(str, ensemble["trials"])), ensemble["score"]
            print(f"ensemble of trials {trials}: {result.metric} {score(result.metric, found)}")
        print(f"recipe: {arguments.out}/best.toml\nmodel: {arguments.out}/best.keras")
