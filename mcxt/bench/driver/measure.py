"""Runs a comparison's jobs, a short pass of each in turn."""

import contextlib
import json
import mmap
import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

from .builder import Program
from .callgrind import count_instructions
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
_WARM_BYTES = 768 << 20


def _warm_memory() -> None:
    """Has the next process's pages be ones that were just in use.

    A virtual machine gives its host back the pages that have been free for a few seconds. The first
    touch of such a page costs several times the usual, and which a process gets is luck.
    """
    with mmap.mmap(-1, _WARM_BYTES, mmap.MAP_PRIVATE) as memory:
        with contextlib.suppress(OSError):
            memory.madvise(mmap.MADV_HUGEPAGE)
        for offset in range(0, _WARM_BYTES, mmap.PAGESIZE):
            memory[offset] = 1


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


def _loader_of(program: str) -> str:
    headers = subprocess.check_output(
        ["readelf", "-l", program], env=os.environ | {"LC_ALL": "C"}, text=True
    )
    return str(re.findall(r"program interpreter: (.*)\]", headers)[0])


def command_line(job: Job, program: Path, effort: Effort) -> list[str]:
    """The worker's whole command, with its environment."""
    thresholds = {} if effort.default_glibc else _LONG_RUNNING_PROCESS
    settings = [f"{name}={value}" for name, value in thresholds.items()]
    if host := job.allocator.host:
        # LD_PRELOAD would reach Valgrind's launcher too. The list splits at spaces, so the path in
        # it is relative.
        preload = [_loader_of(host), "--preload", f"./{program.name}", host]
        return ["env", "-C", str(program.parent), *settings, *preload]
    return ["env", *settings, *job.allocator.environment, *job.allocator.launcher, str(program)]


@contextlib.contextmanager
def _start(job: Job, command: list[str]) -> Iterator[_Worker]:
    with subprocess.Popen(
        command,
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


def _count(commands: dict[Job, list[str]], samples: dict[Job, Samples]) -> None:
    for job, command in commands.items():
        (answer,) = count_instructions(command, [job.task.request(1, 0)])
        if answer:
            samples[job] = Samples([[answer["instructions"] / answer["ops"]]], [answer])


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
            commands = {
                job: command_line(job, programs[job.allocator, job.task.source], effort)
                for job in group
            }
            if effort.counted:
                _count(commands, comparison.samples)
                continue
            # With one pass there is nothing to interleave, so no process need wait with its memory.
            for together in [[job] for job in group] if effort.passes == 1 else [list(group)]:
                if effort.warms_memory:
                    _warm_memory()
                with contextlib.ExitStack() as stack:
                    workers = [stack.enter_context(_start(job, commands[job])) for job in together]
                    _run_round(workers, effort, batches, comparison.samples)
    progress.finish()
    check_results_agree(comparison)
