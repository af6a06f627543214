"""Train a model, or resume its run.

The model `auto` chooses one for the data.
Settings come from the flags, else from the recipe, else from the model's default recipe.
"""

import argparse

from keras_highway._text import score
from keras_highway.cli import _options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    _options.add_training(parser, "run")
    _options.add_shared(parser, "--test-data")
    parser.add_argument(
        "--max-latency",
        type=float,
        metavar="MS",
        help="for auto: the most that one picture may take on one thread of ONNX Runtime here",
    )


def run(arguments: argparse.Namespace) -> None:
    from keras_highway import tasks
    from keras_highway.training.train import train

    metrics = train(**_options.keywords(arguments)).metrics
    metric = tasks.named(metrics["task"]).metrics[0]
    if (value := metrics.get(f"cross_validation_{metric}")) is not None:
        low, high = (score(metric, end) for end in metrics["cross_validation_interval"])
        print(f"cross-validated {metric}: {score(metric, value)} (95% interval {low} to {high})")
    for split in ("validation", "test"):
        if f"{split}_{metric}" in metrics:
            value, examples = metrics[f"{split}_{metric}"], metrics["split"][split]
            print(f"{split} {metric}: {score(metric, value)} of {examples:,} examples")
    print(f"model: {arguments.out}/model.keras")
