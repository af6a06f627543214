"""The process in which an export is verified. It loads a format's file, and nothing else of ours.

It reads what to load and to run from stdin, and writes the answers to stdout.
"""

import os
import pickle
import runpy
import sys


def _main() -> None:
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a runtime prints must not end up among them.
    file, arguments, calls = pickle.load(sys.stdin.buffer)
    try:
        runtime = runpy.run_path(file)["Runtime"](**arguments)
        results = [runtime.run(*call) for call in calls]
    except Exception as error:
        sys.exit(" ".join(str(error).split()))
    with answers:
        pickle.dump((runtime.version, results), answers)


if __name__ == "__main__":
    _main()
