#!/usr/bin/env python3
"""Measure what the ranking run costs a program of short kernels, and how capturing and tuning grow with memory.

Needs nvcc, a GPU with 60 GB free, and 25 GB under TMPDIR. Usage: benchmarks/scale.py [REGTUNE]
"""

import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from common import EXAMPLES, ROUNDS, build, output_of

GIGABYTES = (2, 20)
KERNEL_MICROSECONDS = 100
STEPS = "3000"


def step_time(*command: str | Path) -> float:
    """By the program's own timer, in its first run."""
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=True)
    return float(re.findall(r"([\d.]+) us a step", done.stdout)[0])


def ranking_cost(regtune: str, program: Path, size: int, dimensions: int, capture: Path) -> str:
    size = round(size * (KERNEL_MICROSECONDS / step_time(program, str(size), "100")) ** (1 / dimensions))
    command = (program, str(size), STEPS)
    capturing = (regtune, "capture", "--show-output", "-o", capture, "--")
    pairs = [(step_time(*command), step_time(*capturing, *command)) for _ in range(ROUNDS)]
    cost = statistics.median(ranked / alone for alone, ranked in pairs) - 1
    return f"{program.name}: {pairs[0][0]:.0f} us kernels take {cost:.1%} longer in the ranking run"


def family_bytes(process: int) -> int:
    """The peak resident memory of a process and its living descendants."""
    total = 0
    with suppress(OSError, IndexError):
        total = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())[0])
    for children in Path(f"/proc/{process}/task").glob("*/children"):
        with suppress(OSError):
            total += sum(family_bytes(int(child)) for child in children.read_text().split())
    return total


def watched(output: Path, *command: str | Path) -> tuple[float, float]:
    """Seconds, and the most gigabytes that all its processes held together."""
    start, peak = time.perf_counter(), 0
    with output.open("w") as file, subprocess.Popen(command, stdout=file, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError):
                peak = max(peak, family_bytes(process.pid))
            time.sleep(0.02)
    if process.returncode != 0:
        sys.exit(f"{command} failed")
    return time.perf_counter() - start, peak / 1e9


def growth(regtune: str, program: Path, gigabytes: int, scratch: Path) -> str:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        capture, report = Path(folder, "capture"), Path(folder, "report")
        command = (program, str(1000 * gigabytes))
        captured = watched(report, regtune, "capture", "--kernel=fold", "-o", capture, "--", *command)
        tuned = watched(report, regtune, "tune", "--json", "--only=registers", capture)
        stored = sum(file.stat().st_size for file in capture.iterdir()) / 1e9
        verdict = json.loads(report.read_text())["kernels"][0]["verdict"]
    return (
        f"{gigabytes} GB: captured in {captured[0]:.1f} s with {captured[1]:.2f} GB of host memory, into {stored:.1f} GB; "
        f"tuned in {tuned[0]:.1f} s with {tuned[1]:.2f} GB: {verdict}"
    )


def main() -> None:
    regtune = sys.argv[1] if len(sys.argv) > 1 else "dist/regtune"
    print(output_of("nvidia-smi", "--query-gpu=name", "--format=csv,noheader", "--id=0").strip())
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        load = build(Path(__file__).with_name("load.cu").read_text(), [], scratch / "load")
        stencil = build((EXAMPLES / "navier_stokes.cu").read_text(), [], scratch / "navier_stokes")
        print(ranking_cost(regtune, load, 300, 1, scratch / "capture"), flush=True)
        print(ranking_cost(regtune, stencil, 2048, 2, scratch / "capture"), flush=True)
        for gigabytes in GIGABYTES:
            print(growth(regtune, load, gigabytes, scratch), flush=True)


if __name__ == "__main__":
    main()
