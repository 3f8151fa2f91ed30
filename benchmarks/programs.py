#!/usr/bin/env python3
"""Tune a list of CUDA programs to a patch each, check the patched programs, and print a table.

Each line of the list has, separated by tabs: a folder, its build command, its run command, and
optionally more options for `regtune tune`. Results are kept, so a second run does only what is missing.
"""

import argparse
import csv
import json
import math
import re
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@dataclass
class Program:
    folder: Path
    build: str
    run: str
    options: str = ""

    def result(self, results: Path, suffix: str) -> Path:
        return results.resolve() / f"{self.folder.name}.{suffix}"


@dataclass
class Row:
    program: Program
    name: str
    kernel: Json
    reference: float | None

    @property
    def speedup(self) -> float:
        """Only a confirmed gain counts. Anything else, a skipped kernel too, is 1."""
        return float(self.kernel["speedup"]) if self.kernel.get("confirmed") else 1.0

    @property
    def without_constants(self) -> float:
        constants = self.kernel.get("constants")
        if constants:
            return min(float(constants["speedup_without"]), self.speedup)
        return 1.0 if "constants" in (self.kernel.get("settings") or {}) else self.speedup


def tune(program: Program, regtune: str, results: Path) -> None:
    report = program.result(results, "json")
    if report.exists():
        return
    start = time.monotonic()
    command = [regtune, "tune", "--json", "--build", program.build, "--patch", str(program.result(results, "patch"))]
    command += [*shlex.split(program.options), "--", *shlex.split(program.run)]
    with program.result(results, "log").open("w") as log:
        done = subprocess.run(
            command, cwd=program.folder, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=log, check=False
        )
    if done.returncode == 0:
        report.write_bytes(done.stdout)
    print(f"{program.folder.name}: status {done.returncode} after {time.monotonic() - start:.0f} s", flush=True)


def check(program: Program, failure: re.Pattern[str], results: Path) -> None:
    """Applies the patch to a copy, builds it and runs it to its end."""
    patch, verdict = program.result(results, "patch"), program.result(results, "check")
    if verdict.exists() or not patch.exists() or patch.stat().st_size == 0:
        return
    with tempfile.TemporaryDirectory() as scratch:
        folder = program.folder.resolve()
        for neighbour in set(folder.parent.iterdir()) - {folder}:
            (Path(scratch) / neighbour.name).symlink_to(neighbour)
        copy = shutil.copytree(folder, Path(scratch) / folder.name)
        script = f"patch -p1 < {shlex.quote(str(patch))} && ({program.build}) >/dev/null && {program.run}"
        done = subprocess.run(script, shell=True, cwd=copy, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    output = (done.stdout + done.stderr).decode(errors="replace")
    passed = done.returncode == 0 and not failure.search(output)
    verdict.write_text(f"{'passes' if passed else 'FAILS'}\n{output}")


def short_name(kernel: Json) -> str:
    return re.sub(r"^void |\(anonymous namespace\)::", "", kernel["demangled"]).split("(")[0]


def rows_of(program: Program, results: Path, references: list[dict[str, str]] | None) -> list[Row]:
    report = program.result(results, "json")
    kernels = (
        {short_name(kernel): kernel for kernel in json.loads(report.read_text())["kernels"]} if report.exists() else {}
    )
    if references is None:
        return [Row(program, name, kernel, None) for name, kernel in kernels.items()]
    own = [entry for entry in references if entry["folder"] == program.folder.name]
    return [Row(program, entry["kernel"], kernels.get(entry["kernel"], {}), float(entry["speedup"])) for entry in own]


def geometric_mean(values: list[float]) -> float:
    return math.exp(statistics.fmean(map(math.log, values)))


def added_lines(program: Program, results: Path) -> list[float]:
    """For each edited kernel, its share of the lines that the patch adds. A template counts once."""
    report = program.result(results, "json")
    if not report.exists():
        return []
    document = json.loads(report.read_text())
    edited = {kernel["source"] for kernel in document["kernels"] if kernel["patched"]}
    lines = (document["patch"] or "").splitlines()
    added = sum(line.startswith("+") and not line.startswith("+++ ") for line in lines)
    return [added / len(edited) for _ in edited]


def print_table(rows: list[Row], results: Path) -> None:
    print("| Program | Kernel | Speedup | In the program | Without constants | Reference | Levers |")
    print("|---|---|--:|--:|--:|--:|---|")
    differences: list[float] = []
    for row in rows:
        in_program = (row.kernel.get("in_program") or {}).get("speedup") if row.kernel.get("confirmed") else None
        differences += [abs(row.speedup / in_program - 1)] if in_program else []
        figures = [row.speedup, in_program, row.without_constants if row.without_constants != row.speedup else None]
        cells = [f"{figure:.2f}" if figure else "" for figure in [*figures, row.reference]]
        levers = (
            ", ".join(row.kernel["settings"]) if row.kernel.get("confirmed") else row.kernel.get("verdict", "no result")
        )
        print(f"| {row.program.folder.name} | `{row.name}` | {' | '.join(cells)} | {levers} |")

    print(f"\nGeometric mean of {len(rows)} kernels: {geometric_mean([row.speedup for row in rows]):.3f}")
    print(f"Without constants: {geometric_mean([row.without_constants for row in rows]):.3f}")
    if differences:
        print(f"Median difference between replay and program: {statistics.median(differences):.1%}")
    programs = {row.program.folder: row.program for row in rows}.values()
    lines = [count for program in programs for count in added_lines(program, results)]
    if lines:
        print(f"Lines added for each edited kernel: median {statistics.median(lines):g}, most {max(lines):g}")
    patched = {row.program.folder for row in rows if row.kernel.get("confirmed")}
    in_programs = [
        row.kernel["in_program"]["speedup"]
        for row in rows
        if row.program.folder in patched and row.kernel.get("in_program")
    ]
    if in_programs:
        print(f"Lowest speedup of any kernel in a patched program: {min(in_programs):.3f}")
    for outcome in ("passes", "FAILS"):
        names = [path.stem for path in sorted(results.glob("*.check")) if path.read_text().startswith(outcome)]
        print(f"Patched program {outcome} its own check: {len(names)} {names if outcome == 'FAILS' else ''}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list", type=Path)
    parser.add_argument("results", type=Path, help="the folder for reports, patches and logs")
    parser.add_argument("--regtune", default="dist/regtune")
    parser.add_argument("--jobs", type=int, default=1, help="programs at once; they take turns on the GPU")
    parser.add_argument("--steps", default="tune,check,table")
    parser.add_argument("--failure", default=r"\bFAIL", help="what a program prints when its own check fails")
    parser.add_argument("--kernels", type=Path, help="count only these: a TSV with folder, kernel and speedup")
    arguments = parser.parse_args()

    lines = [line.split("\t") for line in arguments.list.read_text().splitlines() if line.strip()]
    programs = [Program(arguments.list.parent / folder, *rest) for folder, *rest in lines]
    regtune = str(Path(shutil.which(arguments.regtune) or arguments.regtune).resolve())
    arguments.results.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        if "tune" in arguments.steps:
            list(pool.map(lambda program: tune(program, regtune, arguments.results), programs))
        # These runs do not take turns, so they wait until all timing is done.
        if "check" in arguments.steps:
            list(pool.map(lambda program: check(program, re.compile(arguments.failure), arguments.results), programs))
    if "table" in arguments.steps:
        wanted = list(csv.DictReader(arguments.kernels.open(), delimiter="\t")) if arguments.kernels else None
        print_table(
            [row for program in programs for row in rows_of(program, arguments.results, wanted)], arguments.results
        )


if __name__ == "__main__":
    main()
