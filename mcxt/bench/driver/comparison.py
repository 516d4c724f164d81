"""A table to be measured, and the figures once it has been."""

import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from .allocators import Allocator, Ways
from .tasks import Task

TIME = "ns_per_op"

# A figure worked out from a row's name and its values by column, or None if one is lacking.
Derived = Callable[[str, dict[str, float]], "float | None"]


@dataclass(frozen=True)
class Effort:
    """Each round starts fresh processes, which gives every job another layout of memory."""

    rounds: int
    passes: int  # in each round
    pass_ms: float = 0  # a pass is at least one batch
    default_glibc: bool = False  # leave glibc's thresholds as they are when a process starts
    warms_memory: bool = False  # see measure.py
    counted: bool = False  # instructions under callgrind stand in for nanoseconds


@dataclass(frozen=True)
class Job:
    allocator: Allocator
    task: Task


@dataclass
class Samples:
    """What one job gave: each pass's time per operation, and each round's last answer."""

    times: list[list[float]] = field(default_factory=list)
    answers: list[dict[str, float]] = field(default_factory=list)

    @property
    def best(self) -> float:
        return min(min(times) for times in self.times)

    @property
    def spread(self) -> float:
        """How far the median round's best pass lies above the best of all, as a fraction."""
        typical = statistics.median(min(times) for times in self.times)
        return typical / self.best - 1 if self.best else 0

    def figure(self, name: str) -> float:
        if name == TIME:
            return self.best
        return statistics.median(answer[name] for answer in self.answers)


@dataclass
class Row:
    name: str
    cells: dict[str, list[Job]]  # by column; the fastest job stands for its cell
    figure: str = TIME  # or a figure that the worker reports
    unit: float = 1  # what to divide the figure by
    group: str = ""  # rows of one group are interleaved with each other too


def row(name: str, columns: dict[str, Ways], *tasks: Task, group: str = "") -> Row:
    """A row in which every way of every column tries each of the tasks."""
    cells = {
        column: [Job(way, task.as_run_by(way)) for way in ways for task in tasks]
        for column, ways in columns.items()
    }
    return Row(name, cells, group=group or name)


@dataclass
class Comparison:
    key: str
    title: str
    rows: list[Row]
    effort: Effort
    relative: bool = False  # show the other columns as multiples of the first
    summary: bool = False  # end with each column's geometric mean against the first
    derived: dict[str, Derived] = field(default_factory=dict)  # more columns, by heading
    complete: bool = True  # false once a filter has dropped any of it
    missing: dict[Job, str] = field(default_factory=dict)  # the package that each one lacks
    samples: dict[Job, Samples] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for each in self.rows for column in each.cells))

    def jobs(self) -> Iterator[Job]:
        for each in self.rows:
            for jobs in each.cells.values():
                yield from jobs

    def winner(self, of_row: Row, column: str) -> Job | None:
        ran = [job for job in of_row.cells.get(column, []) if job in self.samples]
        ran.sort(key=lambda job: self.samples[job].best)
        return ran[0] if ran else None

    def values(self, row_name: str) -> dict[str, float]:
        """The row's figures, by column. A column that could not run it is left out."""
        for each in self.rows:
            if each.name == row_name:
                winners = {column: self.winner(each, column) for column in each.cells}
                return {
                    column: self.samples[job].figure(each.figure) / each.unit
                    for column, job in winners.items()
                    if job
                }
        return {}

    def ratios(self, above: str, below: str) -> dict[str, float]:
        """One column divided by another, for each row that has both."""
        table = {each.name: self.values(each.name) for each in self.rows}
        return {
            name: values[above] / values[below]
            for name, values in table.items()
            if above in values and below in values
        }
