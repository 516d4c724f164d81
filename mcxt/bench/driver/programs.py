"""The suite of real programs, and how each is built."""

from dataclasses import replace

from .allocators import PEERS, Allocator, Bundle, Subject, Ways, malloc_face, mcxt
from .comparison import Comparison, Derived, Effort, Row, row
from .needs import CACHE, ROOT, Need, debian
from .standing import AGAINST_BEST, speed_over
from .tasks import MB, Source, Task

JANSSON_BY_RESET = "jansson released by reset"
STOCK = "stock"

_EFFORT = Effort(rounds=5, passes=6)
_UNITS = {"ms": 1e6, "ns per row": 1, "ns per key": 1}

_JSON_FILE = "/usr/share/iso-codes/json/iso_639-3.json"
_JANSSON = Source(
    "jansson",
    libs=("-ljansson",),
    needs=(debian("libjansson-dev", "jansson.h"), debian("iso-codes", _JSON_FILE)),
)
_LUA_SCRIPT = str(ROOT / "mcxt/bench/workloads/tables_and_strings.lua")
_LUA = Source(
    "lua",
    flags=("-isystem", "/usr/include/lua5.4"),
    libs=("-llua5.4",),
    needs=(debian("liblua5.4-dev", "lua5.4/lua.h"),),
)
_SQLITE = Source("sqlite", libs=("-lsqlite3",), needs=(debian("libsqlite3-dev", "sqlite3.h"),))

ON_THE_MALLOC_FACE = {
    "jansson freed one by one": Task("decref", option=_JSON_FILE, source=_JANSSON),
    "Lua": Task("script", option=_LUA_SCRIPT, source=_LUA),
    "SQLite": Task("shop", count=8000, source=_SQLITE),
}

_PG_QUERY_ROOT = CACHE / "libpg-query-source"
_PG_QUERY = Source(
    "pg_query",
    flags=("-isystem", str(_PG_QUERY_ROOT)),
    # The link drops the entry points whose files are not compiled.
    libs=("-Wl,--gc-sections", "-lm"),
    needs=(
        Need(
            "Debian trixie's source package libpg-query",
            ("provide_libpg_query",),
            header=f"{_PG_QUERY_ROOT}/pg_query.h",
            script="mcxt/bench/pg_query/provide.sh",
        ),
    ),
)
_PARSER = Bundle(
    _PG_QUERY_ROOT,
    ("src/postgres/*.c", "src/pg_query_parse.c", "src/pg_query_split.c"),
    flags=(
        *("-std=gnu11", "-w", "-fno-strict-aliasing", "-fwrapv", "-ffunction-sections"),
        *(
            f"-I{_PG_QUERY_ROOT / each}"
            for each in ("", "vendor", "src/include", "src/postgres/include")
        ),
    ),
)
_POSTGRES_HEADER = "mcxt/include/mcxt/postgres.h"
_STOCK_PARSER = replace(_PARSER, patterns=(*_PARSER.patterns, "src/pg_query.c"))
_PARSER_ON_MCXT = (
    replace(
        _PARSER,
        excluded="src/postgres/*_mmgr_*.c",
        flags=(*_PARSER.flags, "-include", "mcxt/postgres.h"),
    ),
    Bundle(ROOT, ("mcxt/bench/pg_query/on_mcxt.c",), flags=_PG_QUERY.flags),
)
_RAW_PARSE = Task(
    "raw_parse", option=f"{_PG_QUERY_ROOT}/test/sql/postgres_regress", source=_PG_QUERY
)


def _time_and_peak(name: str, unit: str, columns: dict[str, Ways], *tasks: Task) -> list[Row]:
    time = replace(row(f"{name}, {unit}", columns, *tasks, group=name), unit=_UNITS[unit])
    return [time, replace(time, name=f"{name}, peak MB", figure="peak_bytes", unit=MB)]


def _libpg_query(subject: Subject) -> Comparison:
    columns: dict[str, Ways] = {
        name: (replace(ways[0], bundles=_PARSER_ON_MCXT),)
        for name, ways in subject.columns().items()
        # Version 0.1 lacks the header.
        if ways[0].library and (ways[0].library.root / _POSTGRES_HEADER).exists()
    }
    columns[STOCK] = (Allocator(STOCK, "", bundles=(_STOCK_PARSER,)),)
    rows = [replace(row("libpg_query, ms", columns, _RAW_PARSE), unit=_UNITS["ms"])]
    title = "libpg_query's raw parse of PostgreSQL's regression SQL"
    return Comparison(
        "libpg_query", title, rows, _EFFORT, derived={"stock / mcxt": speed_over(STOCK)}
    )


def programs(subject: Subject) -> list[Comparison]:
    own = subject.columns()
    as_malloc: dict[str, Ways] = {name: (malloc_face(ways[0]),) for name, ways in own.items()}
    rows = []
    for name, task in ON_THE_MALLOC_FACE.items():
        rows += _time_and_peak(name, "ms", as_malloc | PEERS, task)
    parses = (Task(way, option=_JSON_FILE, source=_JANSSON) for way in ("freeing", "never_freeing"))
    copy = Task("copy_out", source=Source("rows"))
    load = Task("load", count=100_000, source=Source("radix"))
    rows += _time_and_peak(JANSSON_BY_RESET, "ms", own | PEERS, *parses)
    rows += _time_and_peak("COPY rows released by reset", "ns per row", own | PEERS, copy)
    rows += _time_and_peak("radix tree released by delete", "ns per key", own | PEERS, load)
    return [
        Comparison("programs", "Programs", rows, _EFFORT, derived=AGAINST_BEST),
        _libpg_query(subject),
    ]


_SAMPLED_ON_MALLOC_FACE = ("jansson freed one by one", "Lua")
_SAMPLING = {
    "profile": "MCXT_PROFILE_RATE=512K",
    "guard 5,000": "MCXT_GUARD=5000",
    "guard 40,000": "MCXT_GUARD=40000",
}


def _with_sampling(off: Allocator) -> dict[str, Ways]:
    return {"off": (off,)} | {
        name: (replace(off, name=f"{off.name}, {name}", environment=(setting,)),)
        for name, setting in _SAMPLING.items()
    }


def _percent_more(column: str) -> Derived:
    def figure(_: str, values: dict[str, float]) -> float | None:
        has_both = column in values and "off" in values
        return 100 * (values[column] / values["off"] - 1) if has_both else None

    return figure


def sampling(subject: Subject) -> list[Comparison]:
    own = mcxt("mcxt", subject.library)
    runs = [
        *((name, malloc_face(own), ON_THE_MALLOC_FACE[name]) for name in _SAMPLED_ON_MALLOC_FACE),
        (JANSSON_BY_RESET, own, Task("never_freeing", option=_JSON_FILE, source=_JANSSON)),
        ("libpg_query", replace(own, bundles=_PARSER_ON_MCXT), _RAW_PARSE),
    ]
    rows = [
        replace(row(f"{name}, ms", _with_sampling(off), task), unit=_UNITS["ms"])
        for name, off, task in runs
    ]
    derived = {f"{name}, % more": _percent_more(name) for name in _SAMPLING}
    title = "The cost of heap profiles and of guarded chunks"
    return [Comparison("sampling", title, rows, Effort(rounds=8, passes=6), derived=derived)]
