#!/usr/bin/env python3
"""Compare `regtune inspect` with `cuobjdump -res-usage` on NVIDIA's cuSPARSE and cuRAND.

Installs both libraries and cuobjdump into FOLDER (about 250 MB), runs the two tools in turns,
and checks that they agree on every kernel. Exits with 1 if they do not.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

PACKAGES = [
    "nvidia-cusparse==12.9.8.2",
    "nvidia-curand==10.4.5.76",
    "nvidia-cuda-cuobjdump==13.5.76",
]
LIBRARIES = ["libcusparse.so.12", "libcurand.so.10"]
RESERVED_SHARED_BYTES = 1024
FIRST_ARCH_THAT_COUNTS_THE_RESERVE = 90

DUMP = re.compile(
    r"arch = (?P<arch>\w+)"
    r"|Function (?P<name>\S+):\s+REG:(?P<registers>\d+) STACK:(?P<stack>\w+) "
    r"SHARED:(?P<shared>\d+) [^\n]*CONSTANT\[0\]:(?P<constant>\d+)"
)


class Kernel(NamedTuple):
    name: str
    arch: str
    registers: int
    shared_bytes: int
    constant_bytes: int
    stack_bytes: int | None


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(command: list[str], output: Path) -> Cost:
    with output.open("wb") as file:
        start = time.perf_counter()
        child = subprocess.Popen(command, stdout=file)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
    if status != 0:
        sys.exit(f"{command[0]} failed")
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e6)


def compare_costs(commands: dict[Path, list[str]], rounds: int) -> None:
    """Run two commands in turns, each into its file, and print the medians."""
    runs = [[measure(command, output) for output, command in commands.items()] for _ in range(rounds)]
    for index, command in enumerate(commands.values()):
        seconds = statistics.median(run[index].seconds for run in runs)
        megabytes = max(run[index].megabytes for run in runs)
        print(f"  {Path(command[0]).name:<10}{seconds:6.2f} s {megabytes:6.0f} MB")
    speedups = [theirs.seconds / ours.seconds for ours, theirs in runs]
    memory = max(ours.megabytes / theirs.megabytes for ours, theirs in runs)
    print(
        f"  {statistics.median(speedups):.1f} times as fast "
        f"({min(speedups):.1f} to {max(speedups):.1f}), in {memory:.0%} of the memory"
    )


def dumped_kernels(dump: str) -> Counter[Kernel]:
    kernels: Counter[Kernel] = Counter()
    arch = ""
    for found in DUMP.finditer(dump):
        if found["arch"]:
            arch = found["arch"]
            continue
        shared = int(found["shared"])
        if shared and int(arch[3:].rstrip("af")) >= FIRST_ARCH_THAT_COUNTS_THE_RESERVE:
            shared -= RESERVED_SHARED_BYTES
        stack = None if found["stack"] == "UNKNOWN" else int(found["stack"])
        registers, constant = int(found["registers"]), int(found["constant"])
        kernels[Kernel(found["name"], arch, registers, shared, constant, stack)] += 1
    return kernels


def agree(report: Path, dump: Path) -> bool:
    rows = json.loads(report.read_bytes())["kernels"]
    visible = [row for row in rows if row["origin"] == "cubin"]
    ours = Counter(Kernel(*(row[field] for field in Kernel._fields)) for row in visible)
    theirs = dumped_kernels(dump.read_text())
    embedded = sum(row["origin"] == "embedded_cubin" for row in rows)
    print(
        f"  {(ours & theirs).total()} of cuobjdump's {theirs.total()} kernels agree;",
        end=" ",
    )
    print(f"regtune finds {embedded} more outside the fatbin section")
    for tool, extra in [("regtune", ours - theirs), ("cuobjdump", theirs - ours)]:
        for kernel in list(extra)[:5]:
            print(f"  only {tool}: {kernel}")
    return bool(theirs) and ours == theirs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path)
    parser.add_argument("--regtune", default="target/release/regtune")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    folder: Path = arguments.folder
    root = folder / "nvidia/cu13"
    cuobjdump = root / "bin/cuobjdump"
    if not cuobjdump.exists():
        install = [
            "install",
            "--quiet",
            "--no-deps",
            "--upgrade",
            "--target",
            str(folder),
        ]
        subprocess.run([sys.executable, "-m", "pip", *install, *PACKAGES], check=True)

    # A child's peak memory starts at its parent's, so everything is measured before any output is read.
    outputs = {name: (folder / f"{name}.json", folder / f"{name}.txt") for name in LIBRARIES}
    for name, (report, dump) in outputs.items():
        library = str(root / "lib" / name)
        print(f"{name}, {arguments.rounds} rounds on {len(os.sched_getaffinity(0))} cores")
        commands = {
            report: [arguments.regtune, "inspect", "--json", library],
            dump: [str(cuobjdump), "-res-usage", library],
        }
        compare_costs(commands, arguments.rounds)
    agreed = True
    for name, (report, dump) in outputs.items():
        print(name)
        agreed &= agree(report, dump)
    return 0 if agreed else 1


if __name__ == "__main__":
    sys.exit(main())
