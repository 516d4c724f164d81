"""Reads mcxt's contexts, blocks and chunks from the memory of a program under gdb.

It takes structures from the library's debug information, and numbers from its variable in
debug/for_debugger.h. All that it repeats of the encodings is in header_value, size_and_stride,
next_on_list and chunk_of_record.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple

import gdb

HEADER_SIZE = 8
BLOCK_ALIGNMENT = 16
PAGE = 4096
NEAR_A_CHUNK = 64


def cast(address: int, type_name: str) -> gdb.Value:
    return gdb.Value(address).cast(gdb.lookup_type(type_name).pointer())


@cache
def byte_order() -> Literal["little", "big"]:
    """The program's, which may not be that of gdb's own machine."""
    return "little" if int(gdb.Value(b"\1\0", gdb.lookup_type("short"))) == 1 else "big"


def unsigned(address: int, size: int) -> int:
    return int.from_bytes(bytes(gdb.selected_inferior().read_memory(address, size)), byte_order())


def word(address: int) -> int:
    return unsigned(address, 8)


@cache
def number(name: str) -> int:
    return int(gdb.parse_and_eval("mcxt_debugger_numbers")[name])


def header_value(chunk: int, stamp: int) -> int | None:
    """The value of a live chunk's header; given the complement of the stamp, of a freed one's."""
    value = (word(chunk - HEADER_SIZE) ^ chunk ^ stamp) * number("header_multiplier")
    # The top bit is flipped in the header of a chunk that has been sampled.
    value %= 1 << 63
    is_classed = value >> number("class_shift") < number("class_count")
    return value if is_classed or value // number("exact") == 1 else None


def next_on_list(chunk: int) -> int:
    return (word(chunk) ^ chunk) * number("link_multiplier") % (1 << 64) & ~number("link_tripwire")


def room_at_cursor(context: gdb.Value) -> range:
    """A sampler may have moved the end up, to the next request that it wants to see."""
    sampler = context["sampler"]
    end = sampler["true_end"] if sampler and sampler["is_armed"] else context["fast"]["end"]
    return range(int(context["fast"]["cursor"]), int(end))


def size_and_stride(value: int) -> tuple[int, int]:
    """An exact chunk's stride may be a word more than this, if it is aligned."""
    if value < number("exact"):
        return value % number("classed_size_limit"), class_stride(value >> number("class_shift"))
    size = value % number("exact_size_limit")
    return size, HEADER_SIZE + (max(size, 1) + 7) // 8 * 8


def class_stride(size_class: int) -> int:
    return int(gdb.parse_and_eval("mcxt_class_strides")[size_class])


def printable(pointer: gdb.Value) -> str:
    """A C string in ASCII, which every terminal can show and none acts on."""
    try:
        return ascii(pointer.string("utf-8", "replace"))[1:-1]
    except gdb.MemoryError:
        return f"(unreadable text at {int(pointer):#x})"


def chain(first: gdb.Value, link: str) -> Iterator[gdb.Value]:
    seen = set()
    while first:
        if int(first) in seen:
            raise gdb.GdbError(f"the list of {link} links loops at {int(first):#x}")
        seen.add(int(first))
        yield first
        first = first[link]


def subtree(root: gdb.Value) -> Iterator[tuple[gdb.Value, int]]:
    """Each context with its depth, in the library's own order."""
    pending = [(root, 0)]
    seen = set()
    while pending:
        context, depth = pending.pop()
        if int(context) in seen or context["magic"] != number("context_live"):
            raise gdb.GdbError(f"the tree is corrupt at {int(context):#x}")
        seen.add(int(context))
        yield context, depth
        if depth and context["next_sibling"]:
            pending.append((context["next_sibling"], depth))
        if context["first_child"]:
            pending.append((context["first_child"], depth + 1))


def is_checking() -> bool:
    return number("record_size") != 0


def kind_of(context: gdb.Value) -> str:
    return printable(context["methods"]["name"])


def is_allocset(context: gdb.Value) -> bool:
    return kind_of(context) == "AllocSet" or bool(context["methods"]["is_lane"])


def lanes_of(context: gdb.Value) -> Iterator[gdb.Value]:
    """The parts of a Concurrent context that hold its chunks. Each is laid out as an AllocSet."""
    if context["is_concurrent"]:
        head = cast(int(context), "struct concurrent_context")["lanes"].address
        offset = gdb.lookup_type("struct mcxt_lane")["in_context"].bitpos // 8
        for place in chain(head["next"], "next"):
            if place == head:
                return
            yield cast(int(place) - offset, "struct MemoryContextData")


def blocks_of(context: gdb.Value) -> Iterator[gdb.Value]:
    for part in (context, *lanes_of(context)):
        yield from chain(part["blocks"], "next")


def memory_of(block: gdb.Value) -> range:
    start = int(block["start"] if block["is_apart"] else block)
    return range(start, start + int(block["size"]))


def block_top(block: gdb.Value) -> int:
    context = block["context"]
    cursor = context["fast"]["cursor"] if context["current"] == block else 0
    return max(int(cursor), int(block["top"]))


def kind_part(block: gdb.Value, type_name: str) -> gdb.Value:
    return cast(int(block) + int(block["kind_offset"]), type_name)


def bitmap_of(block: gdb.Value, bits: gdb.Value) -> int:
    """A bit for each 8 bytes of the block, from an array of 64-bit words."""
    count = int(block["size"]) // 8
    data = bytes(gdb.selected_inferior().read_memory(int(bits), (count + 63) // 64 * 8))
    if byte_order() == "big":
        data = b"".join(data[at : at + 8][::-1] for at in range(0, len(data), 8))
    return int.from_bytes(data, "little") % (1 << count)


def free_space_of(block: gdb.Value) -> int | None:
    """The bitmap of a block of an AllocSet, once it has one."""
    if block["is_large"] or not is_allocset(block["context"]):
        return None
    part = kind_part(block, "struct mcxt_block_space")
    return bitmap_of(block, part["bits"].address) if part["node"]["start"] else None


def listed_chunks(chunk: int) -> list[int]:
    """A lane's queue may end in 1."""
    chunks: dict[int, None] = {}
    while chunk > 1:
        if chunk in chunks:
            raise gdb.GdbError(f"a freelist loops at {chunk:#x}")
        chunks[chunk] = None
        chunk = next_on_list(chunk)
    return list(chunks)


def waiting_chunks(context: gdb.Value) -> dict[int, int]:
    """The bytes of each chunk on an AllocSet's freelists, or on a lane's queue."""
    lists = context["fast"]["freelists"]
    chunks = {
        chunk: class_stride(size_class)
        for size_class in range(1, number("class_count") if lists else 0)
        for chunk in listed_chunks(int(lists[size_class]))
    }
    if context["methods"]["is_lane"]:
        queue = cast(int(context), "struct mcxt_lane")["queue"].address
        for chunk in listed_chunks(unsigned(int(queue), queue.type.sizeof)):
            for block in (each for each in blocks_of(context) if chunk in memory_of(each)):
                value = None if block["is_large"] else header_value(chunk, ~int(block["stamp"]))
                chunks[chunk] = size_and_stride(value)[1] if value else int(block["size"])
    return chunks


def allocset_freed(context: gdb.Value) -> Iterator[tuple[int, int]]:
    fast = context["fast"]
    yield from ((1, size) for size in waiting_chunks(context).values())
    has_freed = cast(int(context), "struct mcxt_allocset")["has_freed"]
    for block in blocks_of(context):
        if (bits := free_space_of(block)) is not None:
            yield (bits & ~(bits << 1)).bit_count() if has_freed else 0, int(block["freed_bytes"])
            if block == context["current"]:
                yield 0, len(room_at_cursor(context))
    if fast["freelists"]:
        yield 0, (number("class_count") * fast["freelists"].type.sizeof + 15) // 16 * 16


def first_start(block: gdb.Value) -> int:
    """Where a block's chunks began. In a debug variant, a reset may move the keeper's start on."""
    if not is_checking() or block["is_apart"]:
        return int(block["start"])
    return int(block) + int(block["debug"]["header_size"])


def freed_space(context: gdb.Value) -> Iterator[tuple[int, int]]:
    """What each kind's count_freed method counts, in groups of chunks and their bytes."""
    if context["keeper"]:
        yield 0, int(context["keeper"]["start"]) - first_start(context["keeper"])
    shared = [block for block in chain(context["blocks"], "next") if not block["is_large"]]
    if is_allocset(context):
        yield from allocset_freed(context)
    elif kind_of(context) == "Generation":
        yield from ((int(block["freed_chunks"]), int(block["freed_bytes"])) for block in shared)
    elif kind_of(context) == "Slab":
        slab = cast(int(context), "struct slab_context")
        parts = (kind_part(block, "struct slab_block") for block in shared)
        for first, owner in [(slab["spare"], slab), *((part["freelist"], part) for part in parts)]:
            count = len(listed_chunks(int(first)))
            yield count, count * int(owner["stride"])
    if is_checking():
        yield (
            int(context["debug"]["quarantined_chunks"]),
            int(context["debug"]["quarantined_bytes"]),
        )


class Counters(NamedTuple):
    total: int = 0
    blocks: int = 0
    free: int = 0
    chunks: int = 0

    def text(self, unit: str) -> str:
        return (
            f"{self.total} {unit} in {self.blocks} blocks; {self.free} free "
            f"({self.chunks} chunks); {self.total - self.free} used"
        )


def measure(context: gdb.Value) -> Counters:
    blocks = list(blocks_of(context))
    parts = [context, *lanes_of(context)]
    freed = [group for part in parts for group in freed_space(part)]
    free = sum(memory_of(each).stop - block_top(each) for each in blocks if not each["is_large"])
    free += sum(size for _, size in freed) - sum(int(part["exempt_bytes"]) for part in parts)
    total = int(context["held_bytes"]) - int(context["exempt_bytes"])
    return Counters(total, len(blocks), free, sum(count for count, _ in freed))


def block_nearby(address: int) -> gdb.Value | None:
    """Nothing leads to a detached tree, but most blocks have their header below their chunks."""
    field = gdb.lookup_type("struct mcxt_block")["size"]
    offset, width = field.bitpos // 8, field.type.sizeof
    highest = address - address % PAGE
    with suppress(gdb.MemoryError):
        for page in range(highest, max(highest - number("max_block_size") - 1, 0), -PAGE):
            data = bytes(gdb.selected_inferior().read_memory(page, PAGE))
            for at in range(
                PAGE - BLOCK_ALIGNMENT + offset % BLOCK_ALIGNMENT, -1, -BLOCK_ALIGNMENT
            ):
                start = page + at - offset
                size = int.from_bytes(data[at : at + width], byte_order())
                if 0 <= address - start < size <= number("max_block_size") and is_block(start):
                    return cast(start, "struct mcxt_block")
    return None


def is_block(address: int) -> bool:
    block = cast(address, "struct mcxt_block")
    with suppress(gdb.MemoryError):
        context = block["context"]
        if context["magic"] == number("context_live") and not block["is_apart"]:
            return bool(block == context.cast(block.type) - 1) or block in blocks_of(context)
    return False


class Chunk(NamedTuple):
    state: str
    start: int
    size: int
    is_nofree: bool = False
    caller: int = 0


def large_chunk(block: gdb.Value) -> Chunk:
    start = int(block["start"])
    state = "freed" if block["is_queued"] else "live"
    return Chunk(state, start, int(block["top"]) - start, bool(block["is_nofree"]))


def slab_chunk(address: int, block: gdb.Value) -> Chunk:
    stride, stamp = int(kind_part(block, "struct slab_block")["stride"]), int(block["stamp"])
    start = address - (address - int(block["start"])) % stride + HEADER_SIZE
    is_freed = header_value(start, ~stamp) is not None
    is_nofree = not is_freed and header_value(start, stamp) is None
    size = int(block["context"]["chunk_size"])
    return Chunk("freed" if is_freed else "live", start, size, is_nofree)


def is_in_free_space(address: int, block: gdb.Value) -> bool:
    return bool((free_space_of(block) or 0) >> (address - int(block)) // 8 & 1)


def is_still_freed(chunk: int, block: gdb.Value) -> bool:
    """An AllocSet may have put a nofree chunk over the header of one that was freed."""
    context = block["context"]
    if not is_allocset(context):
        return True
    return is_in_free_space(chunk, block) or chunk in waiting_chunks(context)


def chunk_by_headers(address: int, block: gdb.Value) -> Chunk | None:
    if block["is_large"]:
        return large_chunk(block)
    if kind_of(block["context"]) == "Slab":
        return slab_chunk(address, block)
    stamp = int(block["stamp"])
    nearest = address - address % 8 + HEADER_SIZE
    reach = number("exact_size_limit") if block["context"]["methods"]["can_free"] else 0
    for start in range(nearest, max(int(block["start"]), nearest - reach), -8):
        for state, key in (("live", stamp), ("freed", ~stamp)):
            if (value := header_value(start, key)) is None:
                continue
            size, stride = size_and_stride(value)
            covers = address < start - HEADER_SIZE + stride
            if covers and (state == "live" or is_still_freed(start, block)):
                return Chunk(state, start, size)
            if state == "live":
                return None
    return None


def chunk_of_record(start: int, block: gdb.Value) -> Chunk:
    meta, huge = word(start - number("meta_back")), number("meta_huge")
    size = int(block["debug"]["huge_size"]) if meta & huge == huge else meta & huge
    states = {number("meta_live"): "live", number("meta_freed"): "freed"}
    states[number("meta_passed")] = "stale"
    state = states.get(meta & number("meta_state"), "damaged")
    caller = word(start - number("record_size")) if state == "live" else 0
    return Chunk(state, start, size, bool(meta & number("meta_nofree")), caller)


def chunk_by_records(address: int, block: gdb.Value) -> Chunk | None:
    """The last chunk whose record starts at or before the address, if that is near it."""
    debug = block["debug"]
    start = int(debug["lone_chunk"])
    if debug["chunk_starts"]:
        count = (address + number("record_size") - int(block)) // 8 + 1
        bits = bitmap_of(block, debug["chunk_starts"]) % (1 << count)
        start = int(block) + 8 * (bits.bit_length() - 1) if bits else 0
    chunk = chunk_of_record(start, block) if start else None
    return chunk if chunk and address < start + chunk.size + NEAR_A_CHUNK else None


def quarantined_blocks(contexts: list[gdb.Value]) -> Iterator[gdb.Value]:
    built_in = (gdb.parse_and_eval(f"&mcxt_{name}_source") for name in ("heap", "malloc"))
    for source in {int(each) for each in (*built_in, *(c["source"] for c in contexts))}:
        yield from chain(cast(source, "struct mcxt_source")["debug"]["oldest"], "next")
