"""The project's targets, judged on one run's figures."""

import itertools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from .allocators import BARE_BUMP, PEERS, POSTGRESQL
from .comparison import Comparison
from .suites import LONG_CHURNS, SCALE_STEPS
from .tasks import FILL_SIZES

_TESTS: dict[str, Callable[[float, float], bool]] = {
    "at least": operator.ge,
    "above": operator.gt,
    "at most": operator.le,
}
_FEW_ENOUGH_TO_NAME = 4

# "The same", "level" and "flat" are judged within these margins.
_SAME_COST = 1.10
_LEVEL = 1.02
_FLAT = 1.05

# A target's figures by case. It raises KeyError when a peer that it needs did not run.
Figures = Callable[[Comparison], dict[str, float]]


@dataclass(frozen=True)
class Target:
    comparison: str
    measure: str
    test: str  # a key of _TESTS, which every case must pass
    bound: float
    figures: Figures


@dataclass(frozen=True)
class Verdict:
    measure: str
    target: str
    measured: str
    result: str


def _each(above: str, below: str, prefix: str = "") -> Figures:
    def figures(comparison: Comparison) -> dict[str, float]:
        names = [row.name for row in comparison.rows if row.name.startswith(prefix)]
        ratios = comparison.ratios(above, below)
        return {name: ratios[name] for name in names}

    return figures


def _mean(figures: Figures) -> Figures:
    return lambda comparison: {"": geometric_mean(figures(comparison).values())}


def _value(row: str) -> Figures:
    return lambda comparison: {"": comparison.values(row)["mcxt"]}


def _rows_divided(pairs: dict[str, tuple[str, str]], column: str = "mcxt") -> Figures:
    return lambda comparison: {
        case: comparison.values(above)[column] / comparison.values(below)[column]
        for case, (above, below) in pairs.items()
    }


def _against_fastest(peers: list[str]) -> Figures:
    def figures(comparison: Comparison) -> dict[str, float]:
        result = {}
        for row in comparison.rows:
            if any(job in comparison.missing for peer in peers for job in row.cells[peer]):
                raise KeyError(row.name)
            values = comparison.values(row.name)
            result[row.name] = values["mcxt"] / min(
                values[peer] for peer in peers if peer in values
            )
        return result

    return figures


def _against_mimalloc(time_row: str, figure_row: str) -> Figures:
    """mcxt's figure over that of whichever mimalloc was faster."""

    def figures(comparison: Comparison) -> dict[str, float]:
        rival = min(("mimalloc 2", "mimalloc 3"), key=comparison.values(time_row).__getitem__)
        values = comparison.values(figure_row)
        return {"": values["mcxt"] / values[rival]}

    return figures


def _inverse(figures: Figures) -> Figures:
    return lambda comparison: {case: 1 / value for case, value in figures(comparison).items()}


def _speed_targets() -> Iterator[Target]:
    postgresql = POSTGRESQL.name
    for bound, column, proviso in (
        (1.3, "mcxt", ""),
        (1.7, "mcxt", ""),
        (1.7, "mcxt palloc", ", through palloc alone"),
    ):
        measure = f"Speed over PostgreSQL's, geometric mean{proviso}"
        yield Target("shared", measure, "at least", bound, _mean(_each(postgresql, column)))
    real_peers = [peer for peer in PEERS if peer != BARE_BUMP.name]
    for proviso, peers in (("", list(PEERS)), (", the bare bump aside", real_peers)):
        measure = f"Time over the fastest peer's{proviso}"
        yield Target("shared", measure, "at most", 1.05, _against_fastest(peers))
    pairs = {f"{size} bytes": (f"fill nofree {size}", f"fill Bump {size}") for size in FILL_SIZES}
    yield Target(
        "shared",
        "palloc_nofree: time over our Bump's",
        "at most",
        1.05,
        _rows_divided(pairs, "mcxt palloc"),
    )
    nofree = _each(postgresql, "mcxt palloc", "fill nofree")
    yield Target("shared", "palloc_nofree: speed over PostgreSQL's Bump", "above", 1, nofree)
    exported = _each(postgresql, "exported")
    yield Target("exported", "Exported functions: speed over PostgreSQL's", "above", 1, exported)
    cursor = _each("PostgreSQL Bump", "cursor", "fill")
    yield Target("cursor", "Cursor: speed over PostgreSQL's Bump", "at least", 2.5, cursor)


def _program_targets() -> Iterator[Target]:
    jansson, lua = "jansson, ms", "Lua, ms"
    for measure, test, bound, figures in (
        ("jansson: speed over glibc's", "at least", 1.5, _each("glibc", "mcxt", jansson)),
        (
            "jansson: speed over mimalloc's",
            "above",
            1,
            _inverse(_against_mimalloc(jansson, jansson)),
        ),
        ("Lua: time over mimalloc's", "at most", _LEVEL, _against_mimalloc(lua, lua)),
        ("Lua: peak memory over mimalloc's", "at most", 1, _against_mimalloc(lua, "Lua, peak MB")),
    ):
        yield Target("programs", measure, test, bound, figures)


def _scale_targets() -> Iterator[Target]:
    for what, counts in SCALE_STEPS.items():
        for few, many in itertools.pairwise(counts):
            figures = _rows_divided({"": (f"{many:,} {what}", f"{few:,} {what}")})
            measure = f"Time per operation with {many:,} {what} over that with {few:,}"
            yield Target("scale", measure, "at most", _SAME_COST, figures)
    measure = "Two threads' rate over one's"
    yield Target("threads", measure, "at least", 1.9, _each("1 thread", "2 threads"))


def _memory_targets() -> Iterator[Target]:
    for churn in LONG_CHURNS:
        row = churn + ", KB {} by {} million operations"
        pairs = {
            key: (row.format(key, 100), row.format(key, 10)) for key in ("allocated", "resident")
        }
        measure = f"Memory of a {churn} at 100 million operations over that at 10 million"
        yield Target("memory", measure, "at most", _FLAT, _rows_divided(pairs))
    for row, bound in (
        ("resident bytes per byte, sizes 1 to 256", 1.15),
        ("resident bytes per byte, sizes 1 to 8,192", 1.12),
        ("small context, bytes allocated", 1024),
    ):
        yield Target("memory", row.capitalize(), "at most", bound, _value(row))


def _debug_targets() -> Iterator[Target]:
    checking = _each("checking", "release")
    asan = _each("ASan's malloc", "ASan")
    for measure, test, bound, figures in (
        ("Checking: time over release's", "at most", 5, checking),
        ("ASan: speed over ASan's own malloc and free", "above", 1, asan),
    ):
        yield Target("debug", f"{measure}, geometric mean", test, bound, _mean(figures))
        yield Target("debug", f"{measure}, each workload", test, bound, figures)


TARGETS = [
    *_speed_targets(),
    *_program_targets(),
    *_scale_targets(),
    *_memory_targets(),
    *_debug_targets(),
]


def _describe(figures: dict[str, float], misses: list[str]) -> str:
    low, high = min(figures.values()), max(figures.values())
    if len(figures) == 1:
        return f"{low:,.0f}" if low >= 100 else f"{low:.3f}"
    text = f"{low:.2f} to {high:.2f}"
    if len(misses) > _FEW_ENOUGH_TO_NAME:
        return f"{text}; {len(misses)} of {len(figures)} miss"
    return f"{text}; misses: {', '.join(misses)}" if misses else text


def judge(target: Target, comparison: Comparison) -> Verdict:
    stated = f"{target.test} {target.bound:,g}"
    try:
        figures = target.figures(comparison)
    except KeyError:
        lacking = ", ".join(sorted(set(comparison.missing.values())))
        if not lacking:
            raise
        return Verdict(target.measure, stated, f"missing: {lacking}", "not measured")
    passes = _TESTS[target.test]
    misses = [case for case, figure in figures.items() if not passes(figure, target.bound)]
    return Verdict(
        target.measure, stated, _describe(figures, misses), "missed" if misses else "met"
    )


def verdicts(comparisons: list[Comparison]) -> list[Verdict]:
    """Judges the comparisons' targets, but never on what a filter left of one."""
    by_key = {each.key: each for each in comparisons if each.complete}
    return [judge(each, by_key[each.comparison]) for each in TARGETS if each.comparison in by_key]
