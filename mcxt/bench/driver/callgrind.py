"""Counts the instructions that a worker executes while its clock runs."""

import json
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .needs import BenchError


def count_instructions(command: Sequence[str], requests: Sequence[str]) -> list[dict[str, float]]:
    """Returns the worker's answers. Each that is not empty gains the figure "instructions"."""
    with tempfile.TemporaryDirectory() as folder:
        callgrind = ["valgrind", "--quiet", "--tool=callgrind", "--trace-children=yes"]
        callgrind += ["--zero-before=pass_start_clock*", "--dump-before=pass_stop_clock*"]
        result = subprocess.run(
            [*callgrind, f"--callgrind-out-file={folder}/out", *command],
            input="".join(requests),
            stdout=subprocess.PIPE,
            text=True,
        )
        if result.returncode != 0:
            raise BenchError(f"{command[-1]} ended with status {result.returncode} under callgrind")
        answers: list[dict[str, float]] = list(map(json.loads, result.stdout.splitlines()))
        for part, answer in enumerate(filter(None, answers), start=1):
            dump = Path(folder, f"out.{part}").read_text(encoding="utf-8", errors="replace")
            answer["instructions"] = int(re.findall(r"^totals: (\d+)", dump, re.MULTILINE)[0])
        return answers
