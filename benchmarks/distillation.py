"""MobileNet with a teacher, against the same run without one.

    python benchmarks/distillation.py --data flowers/ --teacher run/teacher --out students/

Both see the same pictures in the same order. The teacher's features are computed once for all the
runs, and an unfinished run in `--out` resumes. `--set block=hwgc` gives the students gates.
"""

import argparse
import json
import statistics
from pathlib import Path

from keras_highway.cli import _options
from keras_highway.training import plan, runner
from keras_highway.training.store.features import FeatureCache


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", required=True, help="a source with a test split")
    parser.add_argument("--teacher", required=True, help="a run on that source")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--students", nargs="+", default=["alone", "taught"])
    _options.add_set(parser, "a setting of every student")
    arguments = parser.parse_args()
    settings = {"weights": "imagenet", "image_size": 160, "crop": 1.0, "epochs": 6, "head_folds": 5}
    settings |= _options.settings(arguments)
    teachers = {"alone": {}, "taught": {"teacher": arguments.teacher}}
    features = FeatureCache(arguments.out / "features")

    print("| | mean validation | mean test | test, for each seed |\n| --- | --- | --- | --- |")
    for name in arguments.students:
        own, runs = settings | teachers[name], []
        recipe, data = plan.plan("mobilenet_v4", arguments.data, None, own, is_student=True)
        for seed in arguments.seeds:
            if not (file := arguments.out / f"{name}{seed}" / "metrics.json").exists():
                runner.run(recipe.updated({"seed": seed}), data, file.parent, features=features)
            runs.append(json.loads(file.read_text()))
        validation, test = ([run[f"{x}_accuracy"] for run in runs] for x in ("validation", "test"))
        means = f"{statistics.mean(validation):.1%} | {statistics.mean(test):.1%}"
        print(f"| {name} | {means} | {', '.join(f'{x:.1%}' for x in test)} |", flush=True)


if __name__ == "__main__":
    main()
