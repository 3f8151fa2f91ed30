#!/usr/bin/env python3
"""Tune each example from its source with an empty cache, and say how much of the time its limit takes.

Needs a GPU and nvcc. Usage: benchmarks/limit_cost.py [REGTUNE [OLDER_REGTUNE]]

The limit's own clock misses what is compiled in the background. An older regtune without limits
shows that too, but then also the difference between two searches.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

from common import EXAMPLES, output_of


def tune(regtune: Path, example: Path) -> tuple[float, dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        os.chdir(folder)
        for file in (example, EXAMPLES / "common.cuh"):
            shutil.copy(file, folder)
        os.environ["REGTUNE_CACHE"] = cache
        start = time.monotonic()
        report = output_of(regtune, "tune", "--json", example.name)
        return time.monotonic() - start, json.loads(report)


def main() -> None:
    regtune, *older = [Path(path).resolve() for path in sys.argv[1:] or ["dist/regtune"]]
    for example in sorted(EXAMPLES.glob("*.cu"), reverse=True):
        seconds, report = tune(regtune, example)
        own = sum(kernel["limit"]["seconds"] for kernel in report["kernels"])
        line = f"{example.stem} on {report['device']['name']}: {own:.2f} s of {seconds:.1f} s"
        line += f", which adds {own / (seconds - own):.1%}"
        for path in older:
            line += f"; the older regtune takes {tune(path, example)[0]:.1f} s"
        print(line, flush=True)


if __name__ == "__main__":
    main()
