"""The suite of real programs, and how each is built."""

from dataclasses import replace

from .allocators import PEERS, Allocator, Bundle, Subject, Ways, malloc_face
from .comparison import Comparison, Effort, Row, row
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
_STOCK_PARSER = replace(_PARSER, patterns=(*_PARSER.patterns, "src/pg_query.c"))
_PARSER_ON_MCXT = (
    replace(
        _PARSER,
        excluded="src/postgres/*_mmgr_*.c",
        flags=(*_PARSER.flags, "-include", "mcxt/bench/pg_query/on_mcxt.h"),
    ),
    Bundle(ROOT, ("mcxt/bench/pg_query/on_mcxt.c",), flags=_PG_QUERY.flags),
)


def _time_and_peak(name: str, unit: str, columns: dict[str, Ways], *tasks: Task) -> list[Row]:
    time = replace(row(f"{name}, {unit}", columns, *tasks, group=name), unit=_UNITS[unit])
    return [time, replace(time, name=f"{name}, peak MB", figure="peak_bytes", unit=MB)]


def _libpg_query(subject: Subject) -> Comparison:
    columns: dict[str, Ways] = {
        name: (replace(ways[0], bundles=_PARSER_ON_MCXT),)
        for name, ways in subject.columns().items()
    }
    columns[STOCK] = (Allocator(STOCK, "", bundles=(_STOCK_PARSER,)),)
    files = f"{_PG_QUERY_ROOT}/test/sql/postgres_regress"
    parse = Task("raw_parse", option=files, source=_PG_QUERY)
    rows = [replace(row("libpg_query, ms", columns, parse), unit=_UNITS["ms"])]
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
