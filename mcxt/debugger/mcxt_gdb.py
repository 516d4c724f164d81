"""gdb commands for mcxt: `source mcxt_gdb.py`, then `help mcxt`.

They only read memory, so they work on a core file. They take structures from the library's debug
information; the bit layouts repeat those in base/header.h and debug/record.h.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import gdb

CONTEXT_LIVE = 0x6D637874
PAGED_CLASSES = 29
HEADER_SIZE = 8
TAG_MAGIC = 0x2B5C9D5
TAG_FREE = 1 << 26
TAG_STAMP_MASK = ((1 << 58) - 1) & ~(15 << 26)
TAG_BLOCK_BITS = (8 << 20) - 16
LINK_DECODER = 0x9E3779B97F4A7C15
BUFFER_SIZE = 8192
BUFFER_ALIGNMENT = 64
META_HUGE = 0xFFFFFF
SPELLED_LEVELS = 101
OWN_HEADER = re.compile(r"(^|/)(mcxt/api/\w+|mcxt)\.h$")


def cast(address: int, type_name: str) -> gdb.Value:
    return gdb.Value(address).cast(gdb.lookup_type(type_name).pointer())


def word(address: int) -> int:
    return int.from_bytes(bytes(gdb.selected_inferior().read_memory(address, 8)), "little")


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
        if int(context) in seen or context["magic"] != CONTEXT_LIVE:
            raise gdb.GdbError(f"the tree is corrupt at {int(context):#x}")
        seen.add(int(context))
        yield context, depth
        if depth and context["next_sibling"]:
            pending.append((context["next_sibling"], depth))
        if context["first_child"]:
            pending.append((context["first_child"], depth + 1))


def is_checking() -> bool:
    return "debug" in gdb.lookup_type("struct MemoryContextData")


def kind_of(context: gdb.Value) -> str:
    return printable(context["methods"]["name"])


def block_top(block: gdb.Value) -> int:
    context = block["context"]
    return int(context["fast"]["cursor"] if context["current"] == block else block["top"])


def class_size(size_class: int) -> int:
    return int(gdb.parse_and_eval("mcxt_class_sizes")[size_class])


def freelist_length(slot: int) -> int:
    seen = set()
    while slot:
        if slot in seen:
            raise gdb.GdbError(f"a freelist loops at {slot:#x}")
        seen.add(slot)
        slot = (word(slot) ^ slot) * LINK_DECODER % (1 << 64)
    return len(seen)


def freed_slots(context: gdb.Value) -> Iterator[tuple[int, int]]:
    """Groups of freed slots, each as a count and its bytes."""
    kind = kind_of(context)
    if kind == "AllocSet":
        plain = context["fast"]["freelists"]
        aligned = cast(int(context), "struct mcxt_allocset")["freelists16"]
        for lists, extra in [(plain, 0)] + ([(aligned, 8)] if aligned else []):
            for size_class in range(plain.type.range()[1] + 1):
                if count := freelist_length(int(lists[size_class])):
                    yield count, count * (HEADER_SIZE + class_size(size_class) + extra)
        pages = cast(int(context), "struct mcxt_allocset")["pages"]
        for size_class in range(PAGED_CLASSES if pages else 0):
            firsts = (int(page["freelist"]) for page in chain(pages[size_class], "next"))
            count = sum(map(freelist_length, firsts))
            yield count, count * (HEADER_SIZE + class_size(size_class) + 8)
    elif kind == "Generation":
        for block in chain(context["blocks"], "next"):
            yield int(block["freed_chunks"]), int(block["freed_bytes"])
    elif kind == "Slab":
        slab = cast(int(context), "struct slab_context")
        count = freelist_length(int(slab["stash"].dereference()))
        for bucket in range(slab["buckets"].type.range()[1] + 1):
            parts = chain(slab["buckets"][bucket], "next")
            count += sum(freelist_length(int(part["freelist"])) for part in parts)
        yield count, count * int(slab["stride"])
    if is_checking():
        held = context["debug"]["quarantined"]
        yield int(held["chunks"]), int(held["bytes"])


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
    blocks = list(chain(context["blocks"], "next"))
    freed = list(freed_slots(context))
    total = int(context["counted_bytes"])
    free = sum(int(block) + int(block["size"]) - block_top(block) for block in blocks)
    free += sum(size for _, size in freed) - (int(context["held_bytes"]) - total)
    return Counters(total, len(blocks), free, sum(count for count, _ in freed))


def print_tree(root: gdb.Value) -> None:
    current = thread_contexts()[:1]
    total = Counters()
    for context, depth in subtree(root):
        line = "  " * min(depth, SPELLED_LEVELS) + printable(context["name"]) + ": "
        try:
            counters = measure(context)
            total = Counters(*(a + b for a, b in zip(total, counters, strict=True)))
            line += counters.text("total")
        except (gdb.MemoryError, gdb.GdbError) as error:
            line += f"damaged, and left out of the total ({error})"
        if context["identifier"]:
            line += ": " + printable(context["identifier"])
        mark = ", current" if context in current else ""
        print(f"{line} [{kind_of(context)} {int(context):#x}{mark}]")
    print("Grand total: " + total.text("bytes"))


def thread_contexts() -> list[gdb.Value]:
    """The selected thread's current and top contexts, as far as it has them and gdb finds them."""
    found = []
    for expression in ("mcxt_current_context", "mcxt_thread.top"):
        with suppress(gdb.error):
            if context := gdb.parse_and_eval(expression):
                found.append(cast(int(context), "struct MemoryContextData"))
    return found


def roots_of(contexts: list[gdb.Value]) -> list[gdb.Value]:
    roots = (list(chain(context, "parent"))[-1] for context in contexts)
    return list({int(root): root for root in roots}.values())


def all_roots() -> list[gdb.Value]:
    thread, frame = gdb.selected_thread(), gdb.selected_frame()
    contexts = []
    try:
        for each in gdb.selected_inferior().threads():
            each.switch()
            contexts += thread_contexts()
    finally:
        thread.switch()
        frame.select()
    return roots_of(contexts)


def tag_of(slot: int) -> int:
    header = slot - HEADER_SIZE
    stored = word(header)
    return stored ^ ((header + (stored >> 58) * 8) & 0xFFFFFFFF)


def type_of(tag: int) -> str:
    value = gdb.Value(tag >> 27 & 7).cast(gdb.lookup_type("enum mcxt_chunk_type"))
    return str(value).removeprefix("MCXT_CHUNK_")


def holds(block: gdb.Value, address: int) -> bool:
    return 0 <= address - int(block) < int(block["size"])


def slots_before(address: int, reach: int) -> range:
    """The places where a slot that covers the address, with its header, could start."""
    last = address - address % 8 + HEADER_SIZE
    return range(last, last - reach - 2 * BUFFER_ALIGNMENT, -8)


def block_by_header(address: int) -> gdb.Value | None:
    """In a detached tree, a nearby header is the only way to the block."""
    with suppress(gdb.MemoryError):
        for slot in slots_before(address, BUFFER_SIZE):
            tag = tag_of(slot)
            if tag % TAG_FREE != TAG_MAGIC:
                continue
            start = (slot & ~15) - (((slot | 15) - (tag >> 35)) & TAG_BLOCK_BITS)
            block = cast(start, "struct mcxt_block")
            if block["stamp"] == tag & TAG_STAMP_MASK and holds(block, address):
                context = block["context"]
                is_live = context["magic"] == CONTEXT_LIVE
                return block if is_live and block in chain(context["blocks"], "next") else None
    return None


class Chunk(NamedTuple):
    state: str
    start: int
    size: int
    is_nofree: bool
    caller: int = 0


def usable_size(slot: int, tag: int, block: gdb.Value) -> int:
    chunk_type = type_of(tag)
    if chunk_type == "LARGE" or (chunk_type == "BOGUS_FREE" and is_large(block)):
        return int(block["top"]) - slot
    if kind_of(block["context"]) == "Slab":
        return int(cast(int(block["context"]), "struct slab_context")["stride"]) - HEADER_SIZE
    if chunk_type.startswith("COUNTED") and tag >> 58 == 0:
        return word(slot - 2 * HEADER_SIZE) ^ (slot - HEADER_SIZE)
    return class_size(tag >> 58) + (8 if chunk_type == "CLASSED16" else 0)


def is_large(block: gdb.Value) -> bool:
    """Whether one slot has the block to itself. A Slab's other blocks have nofree headers too."""
    tag = tag_of(int(block["start"]) + HEADER_SIZE)
    large_types = ["LARGE"] + ([] if kind_of(block["context"]) == "Slab" else ["BOGUS_FREE"])
    return bool(tag & TAG_STAMP_MASK == block["stamp"]) and type_of(tag) in large_types


def chunk_start(slot: int, end: int, tag: int) -> int:
    """An over-aligned chunk lies inside its slot, after a second header in the same state."""
    for shift in range(4, 28):
        start = (slot + 2 * HEADER_SIZE + (1 << shift) - 1) & -(1 << shift)
        inner = tag_of(start) if start <= end else 0
        if type_of(inner) == "REDIRECT" and not (inner ^ tag) & (TAG_STAMP_MASK | TAG_FREE):
            return start
    return slot


def chunk_by_headers(address: int, block: gdb.Value) -> Chunk | None:
    first = int(block["start"]) + HEADER_SIZE
    reach = max(int(block["context"]["slot_size"]), BUFFER_SIZE)
    slots = [first] if is_large(block) else slots_before(address, reach)
    for slot in (each for each in slots if first <= each <= block_top(block)):
        tag = tag_of(slot)
        if tag & TAG_STAMP_MASK == block["stamp"] and type_of(tag) != "REDIRECT":
            end = slot + usable_size(slot, tag, block)
            start = chunk_start(slot, end, tag)
            state = "freed" if tag & TAG_FREE else "live"
            chunk = Chunk(state, start, end - start, type_of(tag) == "BOGUS_FREE")
            return chunk if address < end else None
    return None


def chunk_by_records(address: int, block: gdb.Value) -> Chunk | None:
    slot = int(block["debug"]["first_slot"])
    if not slot or address < slot - HEADER_SIZE:
        return None
    while (step := (word(slot + 8) >> 44) * 8) and slot + step - HEADER_SIZE <= address:
        slot += step
    meta = word(slot + 8)
    size = int(block["debug"]["huge_size"]) if meta & META_HUGE == META_HUGE else meta & META_HUGE
    alignment = max(8 << (meta >> 29 & 31), BUFFER_ALIGNMENT if size >= BUFFER_SIZE else 8)
    red_zone = 32 if gdb.lookup_global_symbol("mcxt_tool_chunk_allocated") else 24
    start = slot + red_zone
    if alignment > 8:
        start = (start + red_zone + 2 * HEADER_SIZE + alignment - 1) & -alignment
    state = {0x15: "live", 0x0B: "freed"}.get(meta >> 24 & 31, "damaged")
    is_nofree = type_of(tag_of(slot)) == "BOGUS_FREE"
    return Chunk(state, start, size, is_nofree, word(slot) if state == "live" else 0)


def describe_chunk(address: int, chunk: Chunk) -> str:
    offset = address - chunk.start
    if offset < 0:
        where = f"{-offset} bytes before"
    elif offset == 0:
        where = "the start of"
    elif offset < chunk.size:
        where = f"{offset} bytes inside"
    else:
        where = f"{offset - chunk.size} bytes past the end of"
    what = f"{chunk.state}{' nofree' if chunk.is_nofree else ''} chunk"
    unit = "bytes" if is_checking() else "usable bytes"
    return f"{where} a {what} of {chunk.size} {unit} at {chunk.start:#x}"


def describe_caller(return_address: int) -> str:
    code = gdb.Value(return_address - 1).cast(gdb.lookup_type("void").pointer())
    line = gdb.find_pc_line(return_address - 1)
    if not line.symtab:
        return str(code)
    # palloc is an inline function. The symbol of an inlined copy has the place of its call.
    scope = gdb.block_for_pc(return_address - 1)
    while scope is not None and OWN_HEADER.search(line.symtab.filename):
        line = scope.function or line
        scope = scope.superblock
    return f"{code} at {line.symtab.filename}:{line.line}"


def explain_in_block(address: int, block: gdb.Value, is_released: bool) -> None:
    chunk = None
    top = int(block["top"]) if is_released else block_top(block)
    if address < int(block["start"]):
        what = "in the library's own bookkeeping, at the start of a block"
    elif address >= top:
        what = "in unallocated space: any chunk that was here is freed, or reset"
    elif chunk := (chunk_by_records if is_checking() else chunk_by_headers)(address, block):
        # Releasing a block leaves its chunks' records as they were.
        if is_released and chunk.state == "live":
            chunk = chunk._replace(state="stale")
        what = describe_chunk(address, chunk)
    else:
        what = "in allocated space with no header: a nofree or Bump chunk, or padding"
    print(f"{address:#x} is {what}")
    if chunk and chunk.caller:
        print("allocated by: " + describe_caller(chunk.caller))
    print(f"block: {int(block):#x}, {int(block['size'])} bytes")


def quarantined_blocks(contexts: list[gdb.Value]) -> Iterator[gdb.Value]:
    sources = {int(context["source"]) for context in contexts}
    for source in sources | {int(gdb.parse_and_eval("&mcxt_malloc_source"))}:
        yield from chain(cast(source, "struct mcxt_source")["quarantine"]["oldest"], "next")


def explain(address: int, roots: list[gdb.Value]) -> None:
    contexts = [context for root in roots for context, _ in subtree(root)]
    blocks = (block for context in contexts for block in chain(context["blocks"], "next"))
    # A context's buffer may be a chunk of another, so the smallest block is the one that is meant.
    holding = sorted((b for b in blocks if holds(b, address)), key=lambda b: int(b["size"]))
    held = quarantined_blocks(contexts) if is_checking() else ()
    released = next((block for block in held if holds(block, address)), None)
    if released is not None:
        explain_in_block(address, released, is_released=True)
        path = released["debug"]["path"]
        fates = {"MCXT_BY_DELETE": "deleted", "MCXT_BY_RESET": "reset"}
        event = fates.get(str(released["debug"]["fate"]), "has released this block")
        print(f"context: {printable(path['text'][path['path_at']].address)} ({event})")
    elif (block := holding[0] if holding else block_by_header(address)) is not None:
        explain_in_block(address, block, is_released=False)
        context = block["context"]
        names = [printable(each["name"]) for each in chain(context, "parent")]
        print(f"context: {'/'.join(reversed(names))} [{kind_of(context)} {int(context):#x}]")
    else:
        print(
            f"{address:#x} is in no block of the {len(contexts)} contexts searched: it is foreign, "
            "its block was released, or it is in a detached tree"
        )


def address_from(expression: str) -> int:
    return int(gdb.parse_and_eval(expression).cast(gdb.lookup_type("unsigned long")))


def context_from(expression: str) -> gdb.Value:
    context = cast(address_from(expression), "struct MemoryContextData")
    with suppress(gdb.MemoryError):
        if context["magic"] == CONTEXT_LIVE:
            return context
    raise gdb.GdbError(f"{expression} is not a live memory context")


class Command(gdb.Command):  # type: ignore[misc]
    """Inspect mcxt's memory contexts."""

    def invoke(self, argument: str, from_tty: bool) -> None:
        try:
            gdb.lookup_type("struct MemoryContextData")["magic"]
        except (gdb.error, KeyError, TypeError):
            raise gdb.GdbError("mcxt's debug information is missing: compile it with -g") from None
        if gdb.selected_thread() is None:
            raise gdb.GdbError("there is no process or core file to inspect")
        try:
            self.run(argument.strip())
        except gdb.error as error:
            raise gdb.GdbError(str(error)) from None

    def run(self, argument: str) -> None:
        raise gdb.GdbError("usage: mcxt tree [CONTEXT], or mcxt explain POINTER [in CONTEXT]")


class Tree(Command):
    """Print a context and its descendants; by default, the selected thread's.

    Usage: mcxt tree [CONTEXT]"""

    def run(self, argument: str) -> None:
        roots = [context_from(argument)] if argument else roots_of(thread_contexts()[::-1])
        if not roots:
            raise gdb.GdbError("found no context of this thread: name one with mcxt tree CONTEXT")
        for root in roots:
            print_tree(root)


class Explain(Command):
    """Say which chunk, block and context an address lies in.

    Usage: mcxt explain POINTER [in CONTEXT]
    It searches every thread's contexts, or else the given context and its descendants."""

    def run(self, argument: str) -> None:
        pointer, _, context = argument.partition(" in ")
        if not pointer:
            raise gdb.GdbError("usage: mcxt explain POINTER [in CONTEXT]")
        explain(address_from(pointer), [context_from(context)] if context else all_roots())


Command("mcxt", gdb.COMMAND_DATA, gdb.COMPLETE_COMMAND, True)
Tree("mcxt tree", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)
Explain("mcxt explain", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)
