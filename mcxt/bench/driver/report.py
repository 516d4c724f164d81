"""Turns measured comparisons into Markdown tables and JSON, and updates the performance page."""

import dataclasses
import json
import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean

from .builder import compiler_version
from .comparison import TIME, Comparison, Job, Row
from .needs import BenchError
from .targets import Verdict

_SECTION = re.compile(r"(<!-- bench:([\w-]+) -->\n).*?(<!-- /bench -->)", re.DOTALL)


def number(value: float) -> str:
    """Three significant digits, or all the digits of a whole part that is longer."""
    return f"{value:,.{2 if value < 9.995 else 1 if value < 99.95 else 0}f}"


def markdown(lines: list[list[str]], text_columns: int = 1) -> str:
    """Pads the cells, so that the same text reads well on a terminal."""
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    rule = [
        "-" * (width - 1) + ("-" if i < text_columns else ":") for i, width in enumerate(widths)
    ]
    text = ""
    for line in (lines[0], rule, *lines[1:]):
        cells = (
            cell.ljust(widths[i]) if i < text_columns else cell.rjust(widths[i])
            for i, cell in enumerate(line)
        )
        text += f"| {' | '.join(cells)} |\n"
    return text


def _cell(comparison: Comparison, row: Row, column: str) -> str:
    job = comparison.winner(row, column)
    if job is None:
        lacking = any(each in comparison.missing for each in row.cells.get(column, []))
        return "missing" if lacking else "n/a"
    values = comparison.values(row.name)
    first = comparison.columns[0]
    text = number(values[column])
    if comparison.relative:
        in_ns = column == first or first not in values
        text = f"{text} ns" if in_ns else f"{number(values[column] / values[first])}x"
    timed = row.figure == TIME and not comparison.effort.counted
    return f"{text} ±{comparison.samples[job].spread:.0%}" if timed else text


def table(comparison: Comparison) -> str:
    columns = comparison.columns
    lines = [["", *columns]]
    lines += [[row.name, *(_cell(comparison, row, c) for c in columns)] for row in comparison.rows]
    if comparison.summary:
        ratios = (comparison.ratios(column, columns[0]).values() for column in columns)
        means = [f"{number(geometric_mean(each))}x" if each else "" for each in ratios]
        lines.append(["geometric mean", *means])
    for heading, derive in comparison.derived.items():
        figures = [derive(line[0], comparison.values(line[0])) for line in lines[1:]]
        if any(figures):
            lines[0].append(heading)
            for line, figure in zip(lines[1:], figures, strict=True):
                line.append("" if figure is None else number(figure))
    return markdown(lines)


def target_table(verdicts: list[Verdict]) -> str:
    lines = [["Measure", "Target", "Measured", "Result"]]
    return markdown(lines + [list(dataclasses.astuple(each)) for each in verdicts], text_columns=4)


def describe_machine(comparisons: list[Comparison]) -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text(encoding="utf-8"))
    compilers = {job.allocator.compiler for each in comparisons for job in each.samples}
    parts = [
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores",
        " ".join(platform.libc_ver()),
        *map(compiler_version, sorted(compilers, reverse=True)),
        f"load average {os.getloadavg()[1]:.1f}",
    ]
    missing = sorted({name for each in comparisons for name in each.missing.values()})
    return f"Machine: {'; '.join(parts)}.\n" + (
        f"Missing: {', '.join(missing)}.\n" if missing else ""
    )


def _job_as_json(comparison: Comparison, row: Row, job: Job) -> dict[str, object]:
    result: dict[str, object] = {"allocator": job.allocator.name, "workload": job.task.workload}
    if job in comparison.missing:
        result["missing"] = comparison.missing[job]
    elif samples := comparison.samples.get(job):
        result["value"] = samples.figure(row.figure) / row.unit
        if row.figure == TIME:
            result["spread"] = samples.spread
            result["ns_by_round"] = [[round(time, 3) for time in times] for times in samples.times]
    return result


def as_json(comparisons: list[Comparison], verdicts: list[Verdict]) -> str:
    """Every way of every peer and every pass, where the tables give only the best."""
    tables = {
        comparison.key: {
            row.name: {
                "values": comparison.values(row.name),
                "ways": {
                    column: [_job_as_json(comparison, row, job) for job in jobs]
                    for column, jobs in row.cells.items()
                },
            }
            for row in comparison.rows
        }
        for comparison in comparisons
    }
    machine = describe_machine(comparisons).strip()
    targets = [dataclasses.asdict(verdict) for verdict in verdicts]
    return json.dumps({"machine": machine, "targets": targets, "tables": tables}) + "\n"


def check_markers(page: str, keys: Iterable[str]) -> None:
    unknown = {match[2] for match in _SECTION.finditer(page)}.difference(keys)
    if unknown:
        raise BenchError(f"the page has markers for no table: {', '.join(sorted(unknown))}")


def fill_page(page: str, sections: dict[str, str]) -> str:
    """Replaces what stands between each `<!-- bench:KEY -->` and the next `<!-- /bench -->`."""
    check_markers(page, sections)
    return _SECTION.sub(lambda match: f"{match[1]}\n{sections[match[2]]}\n{match[3]}", page)
