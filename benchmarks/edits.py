#!/usr/bin/env python3
"""Time `regtune try` on a capture against nvcc, or count its verdicts on an empty edit. Needs a GPU and git."""

import argparse
import json
import os
import statistics
import tempfile
import time
from collections import Counter
from pathlib import Path

from common import EXAMPLES, build, output_of

KERNEL = "__global__ void momentum"
BUILD = f"nvcc -O2 -arch=native -lineinfo -I{EXAMPLES} app.cu -o app"


def start_repository(source: str) -> None:
    build(source, [], Path("app"))
    output_of("git", "init", "-q")
    output_of("git", "add", "app.cu")
    output_of("git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.org", "commit", "-qm", "Start")


def time_against_nvcc(regtune: Path) -> None:
    source = (EXAMPLES / "navier_stokes.cu").read_text()
    start_repository(source)
    output_of(regtune, "capture", "-o", "app.capture", "--", "./app")
    ratios: list[float] = []
    # Each edit is new, so none comes from the cache.
    for blocks in range(2, 7):
        edited = source.replace(KERNEL, f"__global__ void __launch_bounds__(256, {blocks}) momentum")
        start = time.perf_counter()
        build(edited, [], Path("app"))
        built = time.perf_counter()
        report = json.loads(output_of(regtune, "try", "--json", "--nvcc-flags", f"-O2 -I{EXAMPLES}", "app.capture"))
        compiling, judging = built - start, time.perf_counter() - built
        ratios.append(judging / compiling)
        print(f"{blocks} blocks: nvcc {compiling:.2f} s, try {judging:.2f} s, {report['speed']}")
    print(f"{report['device']['name']}: {statistics.median(ratios):.2f} times nvcc's time, {max(ratios):.2f} at most")


def count_empty_edits(regtune: Path, runs: int) -> None:
    start_repository((EXAMPLES / "saxpy.cu").read_text())
    command = ["try", "--json", "--build", BUILD, "--", "./app", str(1 << 22), "20"]
    reports = [json.loads(output_of(regtune, *command)) for _ in range(runs)]
    for report in reports:
        low, high = report["gpu_time"]["speedup_interval"]
        print(f"{report['speed']}: {report['gpu_time']['speedup']:.3f}x ({low:.3f}-{high:.3f})")
    print(f"{reports[0]['device']['name']}: {dict(Counter(report['speed'] for report in reports))}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--regtune", type=Path, default="dist/regtune")
    parser.add_argument("--empty", type=int, metavar="RUNS", help="judge an empty edit this often")
    options = parser.parse_args()
    regtune = options.regtune.resolve()
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as folder:
        os.environ["REGTUNE_CACHE"] = cache
        os.chdir(folder)
        if options.empty:
            count_empty_edits(regtune, options.empty)
        else:
            time_against_nvcc(regtune)


if __name__ == "__main__":
    main()
