#!/usr/bin/env -S python3 -u
"""Breaks the library's locks and atomics one at a time, and reports what catches each.

The judges are the scheduled fuzz target and the real-thread stress, both under ThreadSanitizer.
"""

import argparse
import collections
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import corpus
import engines
import make
import minimise

# An engine's counters would race, so the target only replays its corpus.
FLAGS = "-O1 -fsanitize=thread"
# What the threads of one Concurrent context share. Shared memory has locks and tests of its own,
# and the judges change no setting of the process while threads run.
LAYERS = ("blocks", "debug", "kinds", "source", "tree")
SETTINGS = ("built_in.c", "settings.c")
TIMEOUT = 120
LOCK = re.compile(r"\bmcxt_lock(_concurrent)?\((\w*)\);")
LINE_EDITS = {
    r"\bmcxt_lock_concurrent_if\(": "NEVER(",
    r"\bmemory_order_(acquire|release|acq_rel)\b": "memory_order_relaxed",
    r"\batomic_compare_exchange_\w+\(": "BLIND_SWAP(",
    r"\batomic_exchange(_explicit)?\(": "SPLIT_EXCHANGE(",
}
PRELUDE = """#include "mcxt/base/probe.h"
#define NEVER(needed) ((void)(needed), false)
#define BLIND_SWAP(at, old, new, ...) (atomic_store(at, new), true)
#define SPLIT_EXCHANGE(at, new, ...) \\
    ({ __auto_type was = atomic_load(at); MCXT_PROBE_YIELD(); atomic_store(at, new); was; })
"""


@dataclass(frozen=True)
class Mutant:
    file: Path
    number: int
    line: str
    text: str  # the whole file


def without_lock(lines: list[str], at: int, lock: re.Match[str]) -> list[str]:
    """Drops a lock, and its unlocks as far as the function's end or its next lock."""
    unlock = f"mcxt_unlock{lock[1] or ''}({lock[2]});"
    changed = [*lines[:at], lines[at].replace(lock[0], ";"), *lines[at + 1 :]]
    for later in range(at + 1, len(lines)):
        if lines[later].startswith("}") or lock[0] in lines[later]:
            break
        changed[later] = lines[later].replace(unlock, ";")
    return changed


def mutants_of(root: Path, file: Path) -> Iterator[Mutant]:
    lines = (root / file).read_text().splitlines()
    for at, line in enumerate(lines):
        versions = [without_lock(lines, at, lock) for lock in LOCK.finditer(line)]
        versions += [
            [*lines[:at], re.sub(pattern, replacement, line, count=1), *lines[at + 1 :]]
            for pattern, replacement in LINE_EDITS.items()
            if re.search(pattern, line)
        ]
        for version in versions:
            yield Mutant(file, at + 1, version[at].strip(), PRELUDE + "\n".join(version) + "\n")


def failure_of(command: list[str]) -> str | None:
    environment = os.environ | {"TSAN_OPTIONS": "halt_on_error=1:symbolize=0"}
    try:
        result = subprocess.run(
            [*engines.launcher(), *command],
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=TIMEOUT,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return "a hang"
    if result.returncode == 0:
        return None
    race = re.search(r"ThreadSanitizer: ([a-z -]+)", result.stderr)
    return race[1].strip() if race else minimise.cause_in(result.stderr)


class Trial:
    """A copy of the sources, whose objects are reused from one mutant to the next."""

    def __init__(self, scratch: Path) -> None:
        self.root = scratch / "source"
        for folder in ("mcxt", "sanitizers", "fuzz"):
            shutil.copytree(make.ROOT / folder, self.root / folder)
        self.build = make.Build(self.root, scratch / "out", FLAGS)

    def verdicts(self, layout: str) -> tuple[str | None, str | None]:
        """How the fuzz target fails, and how the stress does."""
        replay, stress = self.build.make([f"replay{layout}", f"stress{layout}"])
        inputs = f"threads={corpus.files_of('threads')[-1]}"
        return failure_of([str(replay), inputs]), failure_of([str(stress)])

    def judge(self, mutant: Mutant) -> tuple[str | None, str | None]:
        path = self.root / mutant.file
        original = path.read_text()
        path.write_text(mutant.text)
        try:
            return self.verdicts("_checking" if mutant.file.parts[1] == "debug" else "")
        finally:
            path.write_text(original)


def main() -> int:
    parser = argparse.ArgumentParser(prog="//fuzz:mutate_threads", description=__doc__)
    parser.add_argument("--count", type=int, default=20, help="how many bugs; 20 by default")
    parser.add_argument("--seed", type=int, default=1, help="chooses the sample")
    parser.add_argument("only", nargs="*", help="the files to keep to")
    arguments = parser.parse_args()
    files = [file for file in make.library_files(make.ROOT) if file.parts[1] in LAYERS]
    files = [file for file in files if file.name not in SETTINGS]
    files = [file for file in files if not arguments.only or str(file) in arguments.only]
    mutants = [mutant for file in files for mutant in mutants_of(make.ROOT, file)]
    if not mutants:
        raise SystemExit(f"no lock or atomic in {' '.join(arguments.only)}")
    mutants.sort(key=lambda m: hashlib.sha256(f"{arguments.seed}{m.text}".encode()).digest())
    print(f"{len(mutants)} mutants to choose from; building the library as it is")
    names = {(1, 1): "caught by both", (1, 0): "fuzzer only", (0, 1): "stress only"}
    counts: collections.Counter[str] = collections.Counter()
    with tempfile.TemporaryDirectory() as scratch:
        trial = Trial(Path(scratch))
        if any(causes := trial.verdicts("")):
            raise SystemExit(f"the judges fail with no bug planted: {causes}")
        for mutant in mutants[: arguments.count]:
            fuzzer, stress = trial.judge(mutant)
            verdict = names.get((bool(fuzzer), bool(stress)), "SURVIVED")
            counts[verdict] += 1
            print(f"{verdict:15} {mutant.file}:{mutant.number}: {mutant.line}")
            print(f"{'':15} fuzzer: {fuzzer or 'nothing'}; stress: {stress or 'nothing'}")
    print(", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items())))
    return 1 if counts["SURVIVED"] else 0


if __name__ == "__main__":
    sys.exit(main())
