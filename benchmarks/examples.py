#!/usr/bin/env python3
"""Tune each example, paste the suggestion into its source, and compare by the example's own timer.

Needs a GPU and nvcc. Usage: benchmarks/examples.py [REGTUNE]
"""

import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
ROUNDS = 3
SELF_CHECK_RUNS = 50


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout


def build(source: str, flags: list[str], program: Path) -> Path:
    home = Path(os.environ.get("CUDA_HOME") or Path(shutil.which("nvcc") or "").resolve().parents[1])
    file = program.with_suffix(".cu")
    file.write_text(source)
    capability = output_of("nvidia-smi", "--query-gpu=compute_cap", "--format=csv,noheader", "--id=0")
    arch = f"-arch=sm_{capability.strip().replace('.', '')}"
    output_of(home / "bin/nvcc", "-O2", arch, f"-I{EXAMPLES}", f"-L{home}/lib", *flags, file, "-o", program)
    return program


def pasted(source: str, pastes: list[dict[str, str]]) -> tuple[str, list[str]]:
    """The source and nvcc flags after following the report, in a file with one kernel."""
    flags: list[str] = []
    for paste in pastes:
        kernel = source.index("__global__ void ") + len("__global__ void ")
        if paste["place"] == "nvcc_command":
            flags += paste["text"].split()
        else:
            at = kernel if paste["place"] == "before_kernel_name" else source.index("{", kernel) + 1
            source = f"{source[:at]} {paste['text']} {source[at:]}"
    return source, flags


def own_speedup(before: Path, after: Path) -> tuple[float, bool]:
    """The median ratio of the programs' own times, run in turn, and whether their checksums agree."""
    ratios: list[float] = []
    checksums: set[str] = set()
    for _ in range(ROUNDS):
        times: list[float] = []
        for program in (before, after):
            ((time, checksum),) = re.findall(r"([\d.]+) us a step\nchecksum: (\w+)", output_of(program))
            times.append(float(time))
            checksums.add(checksum)
        ratios.append(times[0] / times[1])
    return statistics.median(ratios), len(checksums) == 1


def measure(regtune: str, example: Path, scratch: Path) -> str:
    source = example.read_text()
    program = build(source, [], scratch / example.stem)
    capture = scratch / "capture"
    output_of(regtune, "capture", "--output", capture, "--", program)
    report: dict[str, Any] = json.loads(output_of(regtune, "tune", "--json", capture))
    kernel = report["kernels"][0]
    noise = json.loads(output_of(regtune, "tune", "--json", f"--against-itself={SELF_CHECK_RUNS}", capture))
    lines = [
        f"{example.stem} on {report['device']['name']}: {kernel['verdict']}; {kernel['reason']}",
        f"  {noise['kernels'][0]['reason']}",
    ]
    if kernel["verdict"] == "faster":
        tuned = build(*pasted(source, kernel["paste"]), scratch / "tuned")
        speedup, same = own_speedup(program, tuned)
        low, high = kernel["speedup_interval"]
        launch = kernel["measured"][0]
        lines += [
            f"  replay: {launch['microseconds']:.0f} -> {launch['best_microseconds']:.0f} us, "
            + f"{kernel['speedup']:.3f}x ({low:.3f}-{high:.3f})",
            f"  pasted, by its own timer: {speedup:.3f}x, {'same' if same else 'DIFFERENT'} checksum",
        ]
    return "\n".join(lines)


def main() -> None:
    regtune = sys.argv[1] if len(sys.argv) > 1 else "dist/regtune"
    for example in sorted(EXAMPLES.glob("*.cu")):
        with tempfile.TemporaryDirectory() as scratch:
            print(measure(regtune, example, Path(scratch)), flush=True)


if __name__ == "__main__":
    main()
