#!/usr/bin/env python3
"""Compare sweeping one kernel alone with sweeping it in a module of 300.

Needs nvcc and no GPU. Usage: benchmarks/large_module.py [REGTUNE]
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KERNELS = 300
PAIRS = 5
SOURCE = """
template <int N> __global__ void filter(float *out, const float *in, int n) {
    float taps[48], sum = 0;
    for (int k = 0; k < 48; ++k) taps[k] = in[threadIdx.x + k * n];
    for (int round = 0; round < n; ++round)
        for (int k = 0; k < 48; ++k) sum += taps[k] * in[round + k + N];
    out[threadIdx.x] = sum;
}
"""


def build(folder: Path, kernels: int) -> Path:
    source = folder / f"of_{kernels}.cu"
    instances = (f"template __global__ void filter<{n}>(float *, const float *, int);\n" for n in range(kernels))
    source.write_text(SOURCE + "".join(instances))
    subprocess.run(["nvcc", "-arch=sm_90", "-c", source, "-o", source.with_suffix(".o")], check=True)
    return source.with_suffix(".o")


def sweep(regtune: str, file: Path) -> tuple[float, object]:
    """The seconds that it takes with an empty cache, and the variants that it finds."""
    with tempfile.TemporaryDirectory() as cache:
        command = [regtune, "sweep", str(file), "--kernel", "filter<0>", "--threads", "256", "--json"]
        start = time.perf_counter()
        printed = subprocess.check_output(
            command, env={**os.environ, "REGTUNE_CACHE": cache}, stderr=subprocess.DEVNULL
        )
        return time.perf_counter() - start, json.loads(printed)["kernels"][0]["variants"]


def main() -> None:
    regtune = sys.argv[1] if len(sys.argv) > 1 else "dist/regtune"
    with tempfile.TemporaryDirectory() as folder:
        small, large = build(Path(folder), 1), build(Path(folder), KERNELS)
        pairs = [(sweep(regtune, small), sweep(regtune, large)) for _ in range(PAIRS)]
    if any(alone[1] != among[1] for alone, among in pairs):
        sys.exit("the two sweeps found different variants")
    ratios = [among[0] / alone[0] for alone, among in pairs]
    print(f"alone: {statistics.median(alone[0] for alone, _ in pairs):.2f} s")
    print(f"among {KERNELS}: {statistics.median(ratios):.2f} times that ({min(ratios):.2f}-{max(ratios):.2f})")


if __name__ == "__main__":
    main()
