"""Every allocator that the benchmark can run, and how to build a worker for it."""

from dataclasses import dataclass, replace
from pathlib import Path

from .needs import CACHE, CLANG, ROOT, VALGRIND, Need, conda, debian

Flags = tuple[str, ...]


@dataclass(frozen=True)
class Library:
    """One way to compile mcxt. Its compiler and flags also apply to the workload."""

    compiler: str = "gcc"
    flags: Flags = ()
    shared: bool = False
    root: Path = ROOT


@dataclass(frozen=True)
class Bundle:
    """More C files for a worker, which are compiled with its allocator's flags and headers."""

    root: Path
    patterns: tuple[str, ...]
    excluded: str = ""  # a pattern
    flags: Flags = ()

    def files(self) -> list[Path]:
        found = {path for pattern in self.patterns for path in self.root.glob(pattern)}
        left_out = set(self.root.glob(self.excluded)) if self.excluded else set()
        return sorted(path.relative_to(self.root) for path in found - left_out)


@dataclass(frozen=True)
class Allocator:
    """One way to use one allocator."""

    name: str
    header: str  # in peers/, for the workloads that include region.h
    compiler: str = "gcc"
    flags: Flags = ()
    libs: Flags = ()
    library: Library | None = None
    needs: tuple[Need, ...] = ()
    bundles: tuple[Bundle, ...] = ()
    launcher: Flags = ()
    environment: Flags = ()  # NAME=VALUE
    host: str = ""  # a program to preload the worker into
    workload_flags: Flags = ()  # for the file in workloads/ alone

    @property
    def has_contexts(self) -> bool:
        return self.header in ("mcxt.h", "postgresql.h")


# A column of a table: the fastest of a peer's ways counts, workload by workload.
Ways = tuple[Allocator, ...]


def mcxt(name: str, library: Library, *caller_flags: str) -> Allocator:
    needs = (CLANG,) if library.compiler == "clang" else ()
    needs += (VALGRIND,) if "-DMCXT_VALGRIND" in library.flags else ()
    flags = library.flags + caller_flags
    return Allocator(name, "mcxt.h", library.compiler, flags, library=library, needs=needs)


def as_columns(*allocators: Allocator) -> dict[str, Ways]:
    return {allocator.name: (allocator,) for allocator in allocators}


@dataclass(frozen=True)
class Subject:
    """The mcxt under test, and perhaps another checkout's to set beside it."""

    library: Library
    other: Library | None = None

    def columns(self, name: str = "mcxt", *caller_flags: str) -> dict[str, Ways]:
        allocators = [mcxt(name, self.library, *caller_flags)]
        if self.other:
            allocators.append(mcxt(f"other {name}", self.other, *caller_flags))
        return as_columns(*allocators)


def with_flags(library: Library, *flags: str) -> Library:
    return replace(library, flags=library.flags + flags)


def both_calls(allocator: Allocator) -> Ways:
    """Through palloc, and through MemoryContextAlloc, which takes a handle as the peers do."""
    flags = (*allocator.flags, "-DPEER_PASSES_CONTEXT")
    return allocator, replace(allocator, name=f"{allocator.name}, context passed", flags=flags)


def malloc_face(allocator: Allocator) -> Allocator:
    return replace(allocator, name=f"{allocator.name} malloc face", header="mcxt_malloc.h")


def under_memcheck(allocator: Allocator) -> Allocator:
    launcher = ("valgrind", "--quiet", "--error-exitcode=99")
    return replace(allocator, launcher=launcher, needs=(*allocator.needs, VALGRIND))


def _mimalloc(name: str, need: Need, flags: Flags = (), libs: Flags = ()) -> Ways:
    heap = Allocator(f"{name} heap", "mimalloc_heap.h", "gcc", flags, (*libs, "-lmimalloc"))
    heap = replace(heap, needs=(need,))
    plain_flags = (*flags, "-DPEER_MI_PREFIX")
    return heap, replace(heap, name=f"{name} malloc", header="malloc.h", flags=plain_flags)


POSTGRESQL = Allocator(
    "PostgreSQL 18",
    "postgresql.h",
    flags=(
        "-fPIC",
        "-fno-semantic-interposition",
        *("-isystem", f"{CACHE}/postgresql18/include/server"),
        *("-isystem", str(ROOT / "mcxt/bench/peers/compat")),
    ),
    libs=("-shared", "-Wl,-Bsymbolic"),
    needs=(conda("postgresql18", "postgresql=18", "include/server/postgres.h"),),
    host=f"{CACHE}/postgresql18/bin/postgres",
)
GLIBC = Allocator("glibc", "malloc.h")
BARE_BUMP = Allocator("bare bump", "bump.h")

# Like mcxt, a peer is linked statically where its package allows, since that is faster.
_JEMALLOC = Allocator(
    "jemalloc",
    "malloc.h",
    libs=("-l:libjemalloc_pic.a", "-lm"),
    needs=(debian("libjemalloc-dev", "jemalloc/jemalloc.h"),),
)
_APR = Allocator(
    "APR",
    "apr.h",
    flags=("-isystem", "/usr/include/apr-1.0"),
    libs=("-l:libapr-1.a",),
    needs=(debian("libapr1-dev", "apr-1.0/apr_pools.h"),),
)
_TALLOC = Allocator(
    "talloc", "talloc.h", libs=("-l:libtalloc.a",), needs=(debian("libtalloc-dev", "talloc.h"),)
)
PROTOBUF = Allocator(
    "protobuf Arena",
    "protobuf.h",
    workload_flags=("-xc++", "-std=c++17", "-DNDEBUG"),
    libs=("-l:libprotobuf-lite.a", "-lstdc++"),
    needs=(debian("libprotobuf-dev", "google/protobuf/arena.h"), debian("g++", program="g++")),
)

MIMALLOCS = ("mimalloc 2", "mimalloc 3")
PEERS: dict[str, Ways] = {
    POSTGRESQL.name: (POSTGRESQL,),
    "mimalloc 2": _mimalloc("mimalloc 2", debian("libmimalloc-dev", "mimalloc.h")),
    "mimalloc 3": _mimalloc(
        "mimalloc 3",
        conda("mimalloc3", "mimalloc=3", "include/mimalloc.h"),
        flags=("-isystem", f"{CACHE}/mimalloc3/include"),
        libs=(f"-L{CACHE}/mimalloc3/lib", f"-Wl,-rpath,{CACHE}/mimalloc3/lib"),
    ),
    "jemalloc": (_JEMALLOC,),
    GLIBC.name: (GLIBC,),
    "APR": (_APR,),
    "talloc": (
        _TALLOC,
        replace(_TALLOC, name="talloc pool", flags=("-DPEER_POOL_BYTES=(64<<20)",)),
    ),
    "obstack": (Allocator("obstack", "obstack.h"),),
    BARE_BUMP.name: (BARE_BUMP,),
}
