"""The suites: what each compares, and how hard it tries."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .allocators import (
    BARE_BUMP,
    GLIBC,
    PEERS,
    POSTGRESQL,
    Allocator,
    Library,
    Ways,
    both_calls,
    mcxt,
    under_memcheck,
    with_flags,
)
from .comparison import Comparison, Effort, Job, Row, row
from .needs import CLANG, ROOT, debian
from .tasks import FILL_SIZES, LIVE_CHUNKS, SHARED_TASKS, Source, Task

MEGABYTE = 1 << 20
NO_INLINE = "-DMCXT_NO_INLINE"
SCALE_STEPS = {
    "live chunks": (LIVE_CHUNKS, 10 * LIVE_CHUNKS, 100 * LIVE_CHUNKS),
    "contexts": (1000, 10_000, 100_000),
    "MB between resets": (1, 10, 100),
}
THREADED = ("per request", "churn AllocSet")
LONG_CHURNS = {"Generation queue": "Generation", "random churn": "AllocSet"}

_THOROUGH = Effort(rounds=6, passes=12, pass_ms=1)
_BRIEF = Effort(rounds=4, passes=8, pass_ms=1)
_ONCE = Effort(rounds=1, passes=1)

_CONTEXTS = Source("contexts")
_JANSSON = Source(
    "jansson",
    libs=("-ljansson",),
    needs=(
        debian("libjansson-dev", "jansson.h"),
        debian("iso-codes", "/usr/share/iso-codes/json/iso_639-3.json"),
    ),
)
_LUA = Source(
    "lua",
    flags=("-isystem", "/usr/include/lua5.4"),
    libs=("-llua5.4",),
    needs=(debian("liblua5.4-dev", "lua5.4/lua.h"),),
)


@dataclass(frozen=True)
class Subject:
    """The mcxt under test, and perhaps another checkout's to set beside it."""

    library: Library
    other: Library | None = None

    def columns(self, name: str = "mcxt", *caller_flags: str) -> dict[str, Ways]:
        allocators = [mcxt(name, self.library, *caller_flags)]
        if self.other:
            allocators.append(mcxt(f"other {name}", self.other, *caller_flags))
        return _columns(*allocators)


def _columns(*allocators: Allocator) -> dict[str, Ways]:
    return {allocator.name: (allocator,) for allocator in allocators}


def _shared_rows(columns: dict[str, Ways]) -> list[Row]:
    return [
        row(name, columns, task, group=f"fill {task.size}" if name.startswith("fill") else name)
        for name, task in SHARED_TASKS.items()
    ]


def shared(subject: Subject) -> list[Comparison]:
    own = subject.columns()
    columns = {name: both_calls(ways[0]) for name, ways in own.items()}
    columns |= {f"{name} palloc": ways for name, ways in own.items()}
    columns |= PEERS | {POSTGRESQL.name: both_calls(POSTGRESQL)}
    title = "Shared workloads, ns per operation"
    return [Comparison("shared", title, _shared_rows(columns), _THOROUGH, summary=True)]


def exported(subject: Subject) -> list[Comparison]:
    dynamic = mcxt("exported, libmcxt.so", replace(subject.library, shared=True), NO_INLINE)
    rows = _shared_rows(subject.columns("exported", NO_INLINE) | _columns(dynamic, POSTGRESQL))
    title = "Exported functions with no inlining, ns per operation"
    return [Comparison("exported", title, rows, _THOROUGH, summary=True)]


def cursor(subject: Subject) -> list[Comparison]:
    cursors = subject.columns("cursor")
    columns: dict[str, Ways] = {
        name: (replace(ways[0], header="mcxt_cursor.h"),) for name, ways in cursors.items()
    }
    columns["mcxt Bump"] = both_calls(mcxt("mcxt", subject.library))
    columns["PostgreSQL Bump"] = both_calls(POSTGRESQL)
    columns |= _columns(BARE_BUMP)
    names = [*(f"fill Bump {size}" for size in FILL_SIZES), "mix", "per row", "per request"]
    rows = [
        row(name.replace(" Bump", ""), columns, replace(SHARED_TASKS[name], option="Bump"))
        for name in names
    ]
    return [Comparison("cursor", "The cursor, ns per chunk", rows, _THOROUGH, summary=True)]


def programs(subject: Subject) -> list[Comparison]:
    columns = subject.columns() | PEERS
    parse = Task("freeing", option=_JANSSON.needs[1].header, source=_JANSSON)
    script = ROOT / "mcxt/bench/workloads/tables_and_strings.lua"
    cases = [
        ("jansson", "ms", 1e6, [parse, replace(parse, workload="never_freeing")]),
        ("Lua", "ms", 1e6, [Task("script", option=str(script), source=_LUA)]),
        ("COPY rows", "ns per row", 1, [Task("copy_out", source=Source("rows"))]),
        ("radix tree", "ns per key", 1, [Task("load", count=100_000, source=Source("radix"))]),
    ]
    rows = []
    for name, unit_name, unit, tasks in cases:
        time = replace(row(f"{name}, {unit_name}", columns, *tasks, group=name), unit=unit)
        rows += [time, replace(time, name=f"{name}, peak MB", figure="peak_bytes", unit=MEGABYTE)]
    return [Comparison("programs", "Programs", rows, Effort(rounds=4, passes=4))]


def scale(subject: Subject) -> list[Comparison]:
    with_contexts = subject.columns() | _columns(POSTGRESQL)
    columns = with_contexts | {name: PEERS[name] for name in ("mimalloc 2", GLIBC.name)}
    tasks = (Task("churn"), Task("many_contexts", source=_CONTEXTS), Task("fill", 32))
    rows = [
        row(
            f"{count:,} {what}",
            with_contexts if task.source == _CONTEXTS else columns,
            replace(task, count=count),
            group=what,
        )
        for (what, counts), task in zip(SCALE_STEPS.items(), tasks, strict=True)
        for count in counts
    ]
    plain = mcxt("mcxt", subject.library)
    threaded = [
        Row(
            name,
            {
                column: [Job(plain, replace(SHARED_TASKS[name], threads=threads))]
                for column, threads in (("1 thread", 1), ("2 threads", 2))
            },
            group=name,
        )
        for name in THREADED
    ]
    return [
        Comparison("scale", "Scale, ns per operation", rows, Effort(2, 4, 2)),
        Comparison("threads", "Threads, wall-clock ns per operation", threaded, Effort(3, 8, 20)),
    ]


def memory(subject: Subject) -> list[Comparison]:
    columns = subject.columns() | _columns(POSTGRESQL)

    def figures(task: Task, unit: float, names: dict[str, str]) -> list[Row]:
        base = row(next(iter(names)), columns, replace(task, source=_CONTEXTS))
        return [replace(base, name=name, figure=key, unit=unit) for name, key in names.items()]

    rows = []
    for limit in (256, 8192):
        name = f"resident bytes per byte, sizes 1 to {limit:,}"
        rows += figures(Task("resident_per_byte", limit, 64 * MEGABYTE), 1, {name: "resident"})
    names = {f"small context, bytes {key}": key for key in ("allocated", "resident")}
    rows += figures(Task("small_context_cost", count=20_000), 1, names)
    for churn, kind in LONG_CHURNS.items():
        names = {
            f"{churn}, KB {key} by {millions} million operations": prefix + key
            for key in ("allocated", "resident")
            for millions, prefix in ((10, "early_"), (100, ""))
        }
        rows += figures(Task("long_churn", count=100_000_000, option=kind), 1024, names)
    return [Comparison("memory", "Memory", rows, _ONCE)]


def techniques(subject: Subject) -> list[Comparison]:
    library = subject.library
    plain = mcxt("mcxt", library)
    no_tail_calls = with_flags(library, "-fno-optimize-sibling-calls")
    columns = _columns(
        plain,
        mcxt("no inlining", library, NO_INLINE),
        mcxt("no tail calls", no_tail_calls),
        mcxt("neither", no_tail_calls, NO_INLINE),
        mcxt("cf-protection", with_flags(library, "-fcf-protection")),
        mcxt("frame pointers", with_flags(library, "-fno-omit-frame-pointer")),
        mcxt("libmcxt.so", replace(library, shared=True)),
        mcxt("clang", replace(library, compiler="clang")),
    )
    lookup = Task("library", source=Source("size_classes"))
    portable = mcxt("portable", library, "-DMCXT_SIZE_CLASS_PORTABLE")
    lookups = []
    for size in (4, 8, 16, 32, 64, 128, 256, 512, 1024, 0):
        task = replace(lookup, size=size)
        lookups.append(row(f"size {size:,}" if size else "mix", _columns(plain, portable), task))
        lookups[-1].cells["shift loop"] = [Job(plain, replace(task, workload="shift_loop"))]
    zero = row("zero48", {"inline memset": (plain,)}, SHARED_TASKS["zero48"])
    zero.cells["call to memset"] = [Job(plain, Task("zero_by_call", 48, 1))]
    heaps = _columns(plain, POSTGRESQL) | {
        f"{each.name}, new process": (replace(each, new_process=True),)
        for each in (plain, POSTGRESQL)
    }
    names = ("fill AllocSet 8", "fill AllocSet 32", "mix", "per request")
    resets = [row(name, heaps, SHARED_TASKS[name]) for name in names]
    title = "Each technique turned off, and each cost turned on"
    return [
        Comparison("techniques", title, _shared_rows(columns), _BRIEF, relative=True, summary=True),
        Comparison("size-classes", "Finding a size class, ns per lookup", lookups, _BRIEF),
        Comparison("memset", "Zeroing, ns per chunk", [zero], _THOROUGH),
        Comparison("block-cache", "Keeping blocks at a reset, ns per chunk", resets, _BRIEF),
    ]


def debug(subject: Subject) -> list[Comparison]:
    # These flags match ci/variant/variants.bzl.
    base = with_flags(subject.library, "-fno-omit-frame-pointer", "-fno-optimize-sibling-calls")
    release = mcxt("release", subject.library)
    valgrind = mcxt("valgrind", with_flags(base, "-DMCXT_VALGRIND"))
    allocators = [
        release,
        mcxt("checking", with_flags(base, "-DMEMORY_CONTEXT_CHECKING")),
        valgrind,
    ]
    for tool, sanitizer in (("ASan", "address"), ("MSan", "memory")):
        flags = (*base.flags, f"-fsanitize={sanitizer}")
        allocators += [
            mcxt(tool, Library("clang", (*flags, f"-DMCXT_{tool.upper()}"))),
            Allocator(f"{tool}'s malloc", "malloc.h", "clang", flags, needs=(CLANG,)),
        ]
    variants = _shared_rows(_columns(*allocators))
    columns = _columns(release) | {
        "Memcheck": (under_memcheck(valgrind),),
        "Memcheck's malloc": (under_memcheck(GLIBC),),
    }
    names = ("fill AllocSet 64", "per row", "churn AllocSet", "grow")
    memcheck = [row(name, columns, SHARED_TASKS[name]) for name in names]
    return [
        Comparison(
            "debug", "Debug variants", variants, Effort(2, 4, 1), relative=True, summary=True
        ),
        Comparison("memcheck", "Under Memcheck", memcheck, Effort(2, 1), relative=True),
    ]


def buffers(_subject: Subject) -> list[Comparison]:
    rows = []
    for call in ("memcpy", "pread"):
        for kilobytes, start in ((8, 2048), (64, 2048), (1024, 2048), (8, 0)):
            task = Task(call, kilobytes * 1024, source=Source("buffers"))
            cells = {
                f"aligned to {offset}": [Job(GLIBC, replace(task, count=start + offset))]
                for offset in (64, 32, 16, 8, 1)
            }
            name = f"{call} {kilobytes:,} KB" + ("" if start else ", early in a page")
            rows.append(Row(name, cells, group=name))
    return [Comparison("buffers", "Copying into a buffer", rows, _BRIEF, relative=True)]


SUITES: dict[str, Callable[[Subject], list[Comparison]]] = {
    suite.__name__: suite
    for suite in (shared, exported, cursor, programs, scale, memory, techniques, debug, buffers)
}
