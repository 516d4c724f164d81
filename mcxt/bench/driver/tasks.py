"""What a worker can be asked to do."""

from dataclasses import dataclass, replace

from .allocators import Allocator, Flags
from .needs import Need


@dataclass(frozen=True)
class Source:
    """A file in workloads/, with the libraries that it uses."""

    name: str
    flags: Flags = ()
    libs: Flags = ()
    needs: tuple[Need, ...] = ()


@dataclass(frozen=True)
class Task:
    """A workload with its parameters. worker.h explains them."""

    workload: str
    size: int = 0
    count: int = 0
    option: str = "AllocSet"
    threads: int = 0
    source: Source = Source("shared")

    def request(self, batches: int, placement: int) -> str:
        numbers = f"{self.size} {self.count} {self.threads} {batches} {placement}"
        return f"{self.workload} {numbers} {self.option}\n"

    def as_run_by(self, allocator: Allocator) -> "Task":
        """Tasks that differ only in the kind of context are one task to a peer without kinds."""
        if allocator.has_contexts or self.source.name != "shared":
            return self
        return replace(self, workload=self.workload.removesuffix("_nofree"), option="AllocSet")


FILL_SIZES = (8, 16, 32, 64)
LIVE_CHUNKS = 1024

SHARED_TASKS: dict[str, Task] = {
    **{
        f"fill {kind} {size}": Task("fill_nofree" if kind == "nofree" else "fill", size, 1, kind)
        for kind in ("AllocSet", "Generation", "Slab", "Bump", "nofree")
        for size in FILL_SIZES
    },
    "mix": Task("mix"),
    "zero48": Task("zero48", count=1),
    "per row": Task("per_row"),
    "per request": Task("per_request"),
    "churn AllocSet": Task("churn", 0, LIVE_CHUNKS),
    "churn Slab": Task("churn", 64, LIVE_CHUNKS, "Slab"),
    "churn Generation": Task("queue", 0, LIVE_CHUNKS, "Generation"),
    "grow": Task("grow", 24),
}
