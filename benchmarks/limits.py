#!/usr/bin/env python3
"""Compare the limit that `tune` names for each kernel with Nsight Compute's counters.

Needs a GPU whose counters may be read, nvcc and ncu. Usage: benchmarks/limits.py [REGTUNE]

Nsight Compute names no single bound, so this is how one is read from its "Speed Of Light" section.
It follows that section's own rule, and was written down before any result was seen.

1. If the compute or the memory throughput is at least 60%, the largest metric in their breakdowns decides:
   - device memory, the L2 cache and the crossbar are `memory`;
   - the L1 cache and the load/store path are `shared_memory` if most of their wavefronts are for
     shared memory, and `memory` if not;
   - all else in the SM is `arithmetic`.
2. Otherwise a kernel that takes less than twice as long as an empty one is `launch`,
3. one with less than a full wave of blocks is `grid`,
4. and any other is `latency`.

Both tools start each launch with a cold cache, and neither changes the clocks. Bandwidth is compared
for each kernel whose largest metric in step 1 is device memory's.

regtune's thresholds and costs may be adjusted on `limits/adjusted.cu`, and never on `limits/held_out.cu`.
"""

import argparse
import csv
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from common import build, output_of

SOURCES = Path(__file__).resolve().parent / "limits"
SETS = ["adjusted", "held_out"]
BUSY_PERCENT = 60
BANDWIDTH_WITHIN = 0.15

PEAK = ".avg.pct_of_peak_sustained_elapsed"
THROUGHPUTS = ["sm__throughput" + PEAK, "gpu__compute_memory_throughput" + PEAK]
NANOSECONDS = "gpu__time_duration.sum"
WAVES = "launch__waves_per_multiprocessor"
DRAM_BYTES = ["dram__bytes_read.sum", "dram__bytes_write.sum"]
WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts.sum"
SHARED_WAVEFRONTS = "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum"
DEVICE_MEMORY = ("dram", "gpu__dram", "fbpa")
LOAD_STORE_PATH = ("l1tex", "pipe_lsu", "mio", "idc")

# Each of regtune's counts, with the counters that add up to it and their weights.
COUNTERS: dict[str, dict[str, int]] = {
    "instructions": {"smsp__inst_executed.sum": 1},
    "sectors": {f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum": 1 for op in ("ld", "st", "atom", "red")},
    "shared_passes": {SHARED_WAVEFRONTS: 1},
    **{
        f"{precision}_flops": {
            f"smsp__sass_thread_inst_executed_op_{precision[0].replace('s', 'f')}{op}_pred_on.sum": flops
            for op, flops in (("add", 1), ("mul", 1), ("fma", 2))
        }
        for precision in ("single", "double")
    },
}

Metrics = dict[str, float]


@dataclass
class Reference:
    bound: str
    busiest: str
    fraction: float
    gb_per_second: float

    @property
    def is_bound_by_device_memory(self) -> bool:
        return self.bound == "memory" and self.busiest.startswith(DEVICE_MEMORY)


def measure(regtune: str, name: str, folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        program = build((SOURCES / f"{name}.cu").read_text(), ["-lineinfo", f"-I{SOURCES}"], Path(scratch) / name)
        metrics = [*THROUGHPUTS, *(f"breakdown:{own}" for own in THROUGHPUTS), NANOSECONDS, WAVES, WAVEFRONTS]
        metrics += DRAM_BYTES + [counter for counters in COUNTERS.values() for counter in counters]
        profile = ["ncu", "--clock-control=none", "--csv", "--page=raw", "--print-units=base"]
        profile += ["--kernel-name=regex:^(?!set_up_values)", f"--metrics={','.join(metrics)}"]
        (folder / f"{name}.csv").write_text(output_of(*profile, program))
        names = "|".join(own for own in read_profile(folder / f"{name}.csv") if not own.startswith("set_up"))
        tune = ["tune", "--json", "--only=registers", "--cache=cold", "--top=99", f"--kernel=^({names})$"]
        (folder / f"{name}.json").write_text(output_of(regtune, *tune, "--", program))


def read_profile(path: Path) -> dict[str, Metrics]:
    rows = csv.DictReader(line for line in path.read_text().splitlines() if line.startswith('"'))
    return {
        row["Kernel Name"]: {
            metric: float(value.replace(",", ""))
            for metric, value in row.items()
            if "__" in metric and value[:1].isdigit()
        }
        for row in rows
        if row["Kernel Name"]
    }


def reference(metrics: Metrics, empty_nanoseconds: float) -> Reference:
    breakdown = [own for own in metrics if own.endswith(PEAK) and own not in THROUGHPUTS]
    busiest = max(breakdown, key=lambda own: metrics[own])
    percent = max(metrics[own] for own in THROUGHPUTS)
    if percent >= BUSY_PERCENT:
        if any(part in busiest for part in LOAD_STORE_PATH):
            bound = "shared_memory" if metrics[SHARED_WAVEFRONTS] > metrics[WAVEFRONTS] / 2 else "memory"
        else:
            bound = "arithmetic" if busiest.startswith("sm") else "memory"
    elif metrics[NANOSECONDS] < 2 * empty_nanoseconds:
        bound = "launch"
    else:
        bound = "grid" if metrics[WAVES] < 1 else "latency"
    return Reference(bound, busiest, percent / 100, sum(metrics[own] for own in DRAM_BYTES) / metrics[NANOSECONDS])


def ratios(counts: dict[str, Any], metrics: Metrics) -> str:
    """regtune's counts over the counters. A count that regtune found to be 0 has none."""
    columns: list[str] = []
    for count, counters in COUNTERS.items():
        expected = sum(metrics[counter] * weight for counter, weight in counters.items())
        columns.append(f"{counts[count] / expected:5.2f}" if counts[count] and expected else "    -")
    return " ".join(columns)


def compare(name: str, folder: Path) -> None:
    report: dict[str, Any] = json.loads((folder / f"{name}.json").read_text())
    profile = read_profile(folder / f"{name}.csv")
    empty_nanoseconds = profile.pop("set_up_nothing")[NANOSECONDS]
    limits = {kernel["name"]: kernel["limit"] for kernel in report["kernels"]}
    print(f"\n{name}, on {report['device']['name']}: regtune | Nsight Compute | ratios of {', '.join(COUNTERS)}")
    agreed = 0
    errors: dict[str, list[float]] = {"gb_per_second": [], "moved_gb_per_second": []}
    for kernel, metrics in profile.items():
        limit, expected = limits.get(kernel), reference(metrics, empty_nanoseconds)
        if not limit or not limit["bound"]:
            print(f"! {kernel:21} no limit | {expected.bound}")
            continue
        agrees = limit["bound"] == expected.bound
        agreed += agrees
        if expected.is_bound_by_device_memory:
            for field, all_errors in errors.items():
                all_errors.append(abs(limit[field] / expected.gb_per_second - 1))
        print(
            f"{' ' if agrees else '!'} {kernel:21}"
            + f" {limit['bound']:13} {limit['fraction']:4.0%} {limit['microseconds']:6.1f} us"
            + f" {limit['gb_per_second']:5.0f} ({limit['moved_gb_per_second']:4.0f}) GB/s"
            + f" | {expected.bound:13} {expected.fraction:4.0%} {metrics[NANOSECONDS] / 1e3:6.1f} us"
            + f" {expected.gb_per_second:5.0f} GB/s | {ratios(limit['counts'], metrics)} | {expected.busiest.split('.')[0]}"
        )
    print(f"The bound agrees for {agreed} of {len(profile)}.")
    for field, all_errors in errors.items():
        close = sum(error <= BANDWIDTH_WITHIN for error in all_errors)
        worst = max(all_errors, default=0)
        print(
            f"{field} is within {BANDWIDTH_WITHIN:.0%} for {close} of {len(all_errors)}; the worst is {worst:.0%} off."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare regtune's limits with Nsight Compute's.")
    parser.add_argument("regtune", nargs="?", default="dist/regtune")
    parser.add_argument("--set", choices=SETS, action="append", help="only these kernels")
    parser.add_argument(
        "--keep", type=Path, help="a folder for both tools' results; those in it are not measured again"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        for name in options.set or SETS:
            if not (folder / f"{name}.json").exists():
                measure(options.regtune, name, folder)
            compare(name, folder)


if __name__ == "__main__":
    main()
