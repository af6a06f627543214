"""metrics.json: a run's results, and what produced them."""

import math
import subprocess
from pathlib import Path
from typing import Any

import keras

from keras_highway._text import warn
from keras_highway._version import __version__
from keras_highway.data.dataset import Dataset
from keras_highway.inference import hardware
from keras_highway.inference.trust import uncertainty
from keras_highway.training.engine.session import Session
from keras_highway.training.stages.held_out import Examiner
from keras_highway.training.stages.supervised import STAGE, kept_stage


def collect(session: Session, data: Dataset, predictor: Examiner) -> dict[str, Any]:
    """Score the finished float32 model. Training makes no other use of the test split."""
    recipe = session.recipe
    metrics: dict[str, Any] = {"model": session.model.name, "task": data.task.name}
    splits = {"train": data.train, "validation": data.validation, "test": data.test}
    warnings = []
    for name in ("test", "validation"):
        if split := splits[name]:
            found = session.compute_metrics(predictor, split)
            name = "agreement" if name == "validation" and data.agreement else name
            metrics |= {f"{name}_{key}": found[key] for key in data.task.metrics if key in found}
            warnings.append(data.task.warning(found))
    if (outcomes := predictor.scored.get("cross-validation")) is not None:
        found, names = data.task.compute_metrics(outcomes), data.task.metrics
        metrics |= {f"cross_validation_{key}": found[key] for key in names if key in found}
        for interval in uncertainty.intervals(data.task, outcomes, names[:1]).values():
            metrics["cross_validation_interval"] = interval
        warnings = warnings or [data.task.warning(found)]
    if warnings and warnings[-1] and session.cluster.is_chief:
        warn(warnings[-1])
    return metrics | {
        "seed": recipe.seed,
        "split": {name: len(split or ()) for name, split in splits.items()},
        "augmentation": recipe.augmentation,
        **({"kept_stage": kept_stage(session)} if recipe.head_first else {}),
        "epochs": sum(row["stage"] == STAGE for row in session.state.history),
        "pretrain_epochs": recipe.pretrain_epochs,
        "parameters": sum(math.prod(weight.shape) for weight in session.model.trainable_weights),
        "seconds": round(session.seconds, 1),
        "hardware": hardware.describe(),
        "replicas": session.cluster.replicas,
        "precision": session.policy,
        "backend": keras.backend.backend(),
        "keras": keras.version(),
        "keras_highway": __version__,
        "commit": _commit(),
    }


def _commit() -> str | None:
    """Return the package's own commit, if it runs from a git checkout."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=12"]
    try:
        return subprocess.run(command, capture_output=True, check=True).stdout.decode().strip()
    except (OSError, subprocess.CalledProcessError):
        return None
