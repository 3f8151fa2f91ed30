#!/usr/bin/env python3
"""Tune each example with and without finding its limit, in turns, and compare the times. Needs a GPU and nvcc."""

import argparse
import json
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

from common import EXAMPLES, build, output_of


def tune(regtune: Path, arguments: list[str], peaks: Path | None) -> tuple[float, dict[str, Any]]:
    """With an empty cache. Only a card's first run lacks its peaks, so those may be given."""
    with tempfile.TemporaryDirectory() as cache:
        os.environ["REGTUNE_CACHE"] = cache
        if peaks:
            Path(cache, "peaks").symlink_to(peaks)
        start = time.monotonic()
        report = output_of(regtune, "tune", "--json", *arguments)
        return time.monotonic() - start, json.loads(report)


def compare(regtune: Path, name: str, arguments: list[str], peaks: Path | None, pairs: int) -> None:
    plain: list[float] = []
    ratios: list[float] = []
    own_seconds: list[float] = []
    for pair in range(pairs):
        order = [[], ["--skip-limits"]] if pair % 2 else [["--skip-limits"], []]
        runs = {bool(flags): tune(regtune, flags + arguments, peaks) for flags in order}
        (without, _), (seconds, report) = runs[True], runs[False]
        plain.append(without)
        ratios.append(seconds / without)
        own_seconds.append(sum(kernel["limit"]["seconds"] for kernel in report["kernels"]))
    base = statistics.median(plain)
    print(
        f"{name}, on {report['device']['name']}: {base:.2f} s without the limit. It adds"
        f" {statistics.median(ratios) - 1:.1%} ({min(ratios) - 1:.1%} to {max(ratios) - 1:.1%}),"
        f" and {statistics.median(own_seconds) / base:.1%} by its own clock",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "examples",
        nargs="*",
        default=["navier_stokes", "low_pass", "saxpy"],
        help="each a name, or a name and its arguments in quotes",
    )
    parser.add_argument("--regtune", type=Path, default="dist/regtune")
    parser.add_argument("--pairs", type=int, default=5)
    parser.add_argument("--source", action="store_true", help="tune from the source, to a proven patch")
    parser.add_argument("--new-card", action="store_true", help="probe the card's peaks in every run")
    options = parser.parse_args()
    regtune = options.regtune.resolve()
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as peaks:
        os.chdir(folder)
        shutil.copy(EXAMPLES / "common.cuh", folder)
        for example in options.examples:
            name, *sizes = example.split()
            program = ["--", f"./{build((EXAMPLES / f'{name}.cu').read_text(), [], Path(name))}", *sizes]
            # This run warms the machine up, and probes the card.
            tune(regtune, program, Path(peaks))
            arguments = [f"{name}.cu", "--", *sizes] if options.source else program
            compare(regtune, example, arguments, None if options.new_card else Path(peaks), options.pairs)


if __name__ == "__main__":
    main()
