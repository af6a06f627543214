"""Peak memory and disk use of a search of 30 small trials, against one of 3.

    python benchmarks/search_memory.py [hwcc19|zlin]

Each search is the `tune` command in a new process, with the model's default space.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SMALL = {
    "hwcc19": ["width=0.125"],
    "zlin": ["pretrain_epochs=1", "head_iterations=5", "image_size=14"],
}
LIMIT = 1.3


def measure(model: str, trials: int) -> tuple[float, float]:
    """The search's peak resident memory and the size of its folder, in megabytes."""
    settings = ["epochs=1", "limit=256", "validation=100", *SMALL[model]]
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "keras_highway", "tune", model, "--out", out]
        command += [f"--trials={trials}", *(f"--set={setting}" for setting in settings)]
        _, status, usage = os.wait4(subprocess.Popen(command, stdout=sys.stderr).pid, 0)
        if status or Path(out, "trials.csv").read_text().count(",completed,") != trials:
            sys.exit(f"the search did not complete {trials} trials")
        disk = sum(path.stat().st_size for path in Path(out).rglob("*") if path.is_file())
    return usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, disk / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("model", nargs="?", choices=SMALL, default="hwcc19")
    model = parser.parse_args().model
    results = {trials: measure(model, trials) for trials in (3, 30)}
    for trials, (memory, disk) in results.items():
        print(f"{model}, {trials} trials: peak memory {memory:.0f} MB, folder {disk:.1f} MB")
    ratio = results[30][0] / results[3][0]
    print(f"ratio of peak memory: {ratio:.2f} (at most {LIMIT})")
    sys.exit(ratio > LIMIT)


if __name__ == "__main__":
    main()
