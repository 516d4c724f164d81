/*
 * A bare pointer bump in a fixed buffer: the least that an allocator with its cursor in memory can
 * do. It can't grow, and all its regions share the buffer.
 */
#define PEER_CANNOT_FREE 1

typedef struct Region {
    struct Bump *bump;
} Region;

static struct Bump {
    char *next;
    char *end;
} bump_state;

static _Alignas(64) char bump_buffer[128 << 20];

#define peer_setup() (bump_state.end = bump_buffer + sizeof bump_buffer)
#define region_reset(region) ((region)->bump->next = bump_buffer)
#define region_close region_reset

BENCH_INLINE void region_open(Region *region, Kind kind, size_t chunk_size) {
    (void)kind, (void)chunk_size;
    region->bump = &bump_state;
    /* Once its address escapes, the optimiser can't keep the cursor in a register. */
    __asm__("" : "+r"(region->bump));
    region_reset(region);
}

BENCH_INLINE void *region_alloc(Region *region, size_t size) {
    char *chunk = region->bump->next;
    size = (size + 7) & ~(size_t)7;
    if (__builtin_expect(size > (size_t)(region->bump->end - chunk), 0))
        worker_fail("the bare bump's buffer is full");
    region->bump->next = chunk + size;
    return chunk;
}
