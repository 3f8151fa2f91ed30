"""What the GPU benchmarks share: building a program, pasting a suggestion, and timing by its own timer."""

import os
import re
import shutil
import statistics
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
ROUNDS = 3


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{command[0]} failed:\n{done.stderr or done.stdout}")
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


def own_speedup(before: Path, after: Path, arguments: Sequence[str] = ()) -> tuple[float, bool]:
    """The median ratio of the programs' own times, run in turn, and whether their checksums agree."""
    ratios: list[float] = []
    checksums: set[str] = set()
    for _ in range(ROUNDS):
        times: list[float] = []
        for program in (before, after):
            ((time, checksum),) = re.findall(r"([\d.]+) us a step\nchecksum: (\w+)", output_of(program, *arguments))
            times.append(float(time))
            checksums.add(checksum)
        ratios.append(times[0] / times[1])
    return statistics.median(ratios), len(checksums) == 1
