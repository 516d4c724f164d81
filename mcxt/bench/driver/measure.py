"""Runs a comparison's jobs, a short pass of each in turn."""

import contextlib
import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .builder import Program
from .comparison import Comparison, Effort, Job, Samples
from .needs import BenchError
from .progress import Progress

# glibc raises these thresholds by itself, up to these values, as a process frees large blocks.
# Until then it returns memory to the kernel at every reset, and PostgreSQL and obstack would spend
# most of their time in page faults.
_LONG_RUNNING_PROCESS = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


class _Worker:
    """A process that runs one job, so that no job inherits another's heap."""

    def __init__(self, job: Job, process: "subprocess.Popen[str]") -> None:
        self.job = job
        self.process = process

    def ask(self, batches: int, placement: int) -> dict[str, float]:
        assert self.process.stdin and self.process.stdout
        with contextlib.suppress(BrokenPipeError):
            os.write(
                self.process.stdin.fileno(), self.job.task.request(batches, placement).encode()
            )
        line = self.process.stdout.readline()
        if not line:
            raise self.failure()
        answer: dict[str, float] = json.loads(line)
        return answer

    def batches_lasting(self, milliseconds: float) -> int:
        batches = 1
        # The skew between threads' starts swamps a single batch, so their estimate is refined.
        for _ in range(3 if self.job.task.threads else 1):
            batch_ns = (self.ask(batches, 0).get("ns") or float("inf")) / batches
            batches = max(batches, round(milliseconds * 1e6 / batch_ns))
        return batches

    def failure(self) -> BenchError:
        request = self.job.task.request(1, 0).strip()
        status = self.process.wait()
        return BenchError(f"{self.job.allocator.name} ended with status {status} on '{request}'")


@contextlib.contextmanager
def _start(job: Job, program: Path) -> Iterator[_Worker]:
    command = [*job.allocator.launcher, job.allocator.host or str(program)]
    # LD_PRELOAD splits at spaces, so it gets a relative path.
    preload = {"LD_PRELOAD": f"./{program.name}"} if job.allocator.host else {}
    thresholds = {} if job.allocator.new_process else _LONG_RUNNING_PROCESS
    with subprocess.Popen(
        command,
        cwd=program.parent,
        env=os.environ | preload | thresholds,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        worker = _Worker(job, process)
        yield worker
    if process.returncode != 0:
        raise worker.failure()


def _run_round(
    workers: list[_Worker], effort: Effort, batches: dict[Job, int], samples: dict[Job, Samples]
) -> None:
    times: dict[Job, list[float]] = {worker.job: [] for worker in workers}
    answers = {}
    for index in range(effort.passes):
        # The order alternates, so that no worker always runs after the same neighbour.
        for worker in workers[::-1] if index % 2 else workers:
            job = worker.job
            if job not in batches and effort.pass_ms:
                batches[job] = worker.batches_lasting(effort.pass_ms)
            answer = worker.ask(batches.get(job, 1), index)
            if answer:
                answers[job] = answer
                times[job].append(answer["ns"] / answer["ops"] if answer["ops"] else 0)
    for job, answer in answers.items():
        samples.setdefault(job, Samples()).times.append(times[job])
        samples[job].answers.append(answer)


def check_results_agree(comparison: Comparison) -> None:
    for row in comparison.rows:
        checksums = {
            f"{job.allocator.name} {job.task.workload}": comparison.samples[job].figure("checksum")
            for jobs in row.cells.values()
            for job in jobs
            if job in comparison.samples
        }
        if len(set(checksums.values())) > 1:
            raise BenchError(f"'{row.name}' gave different results: {checksums}")


def measure(comparison: Comparison, programs: dict[Program, Path]) -> None:
    """Fills in the comparison's samples."""
    groups: dict[str, dict[Job, None]] = {}
    for row in comparison.rows:
        jobs = (job for cell in row.cells.values() for job in cell if job not in comparison.missing)
        groups.setdefault(row.group, {}).update(dict.fromkeys(jobs))
    effort = comparison.effort
    batches: dict[Job, int] = {}
    progress = Progress(comparison.key, effort.rounds * len(groups))
    # Rounds are the outer loop, so that a noisy few seconds can't spoil all of one row's passes.
    for _ in range(effort.rounds):
        for name, group in groups.items():
            progress.step(name)
            with contextlib.ExitStack() as stack:
                workers = [
                    stack.enter_context(_start(job, programs[job.allocator, job.task.source]))
                    for job in group
                ]
                _run_round(workers, effort, batches, comparison.samples)
    progress.finish()
    check_results_agree(comparison)
