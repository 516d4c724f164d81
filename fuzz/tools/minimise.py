"""Shrinks a failing input, operation by operation, while it fails in the same way."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import corpus
import engines

CAUSE = re.compile(r"check failed: .*|runtime error: [^\d\n]*|ERROR: \w+: [a-zA-Z -]+")


def cause_in(output: str) -> str:
    cause = CAUSE.search(output)
    return cause.group().strip() if cause else "the library aborted"


def run_input(binary: Path, data: bytes, **environment: str) -> subprocess.CompletedProcess[str]:
    with tempfile.NamedTemporaryFile() as file:
        file.write(data)
        file.flush()
        return subprocess.run(
            [*engines.launcher(), binary, "-timeout=25", file.name],
            env=os.environ | environment,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
            process_group=0,
        )


def failure(binary: Path, data: bytes) -> str | None:
    """How the input fails in a libFuzzer binary, if it does."""
    result = run_input(binary, data, ASAN_OPTIONS="symbolize=0")
    return cause_in(result.stderr) if result.returncode else None


def minimise(binary: Path, data: bytes) -> bytes:
    cause = failure(binary, data)
    # Each attempt on a hang would take the whole timeout.
    if cause is None or "timeout" in cause:
        return data
    step = corpus.OPERATION_BYTES
    data = data[: corpus.LONGEST_INPUT]
    for span in (16 * step, 4 * step, step, step):
        for start in reversed(range(corpus.HEADER_BYTES, len(data), span)):
            shorter = data[:start] + data[start + span :]
            if failure(binary, shorter) == cause:
                data = shorter
    return data
