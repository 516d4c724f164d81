/* Protocol Buffers' Arena, which threads may share. It is C++. */
#include <google/protobuf/arena.h>

#define PEER_CANNOT_FREE 1

typedef struct Region {
    google::protobuf::Arena *arena;
} Region;

#define peer_setup() ((void)0)

/* Its blocks are 8 KB at most by default, which is slower. These are the sizes that mcxt uses. */
BENCH_INLINE void region_open(Region *region, Kind, size_t) {
    google::protobuf::ArenaOptions options;
    options.start_block_size = 8 << 10;
    options.max_block_size = 256 << 10;
    region->arena = new google::protobuf::Arena(options);
}

#define region_alloc(region, size) ((region)->arena->AllocateAligned(size))
#define region_reset(region) ((region)->arena->Reset())
#define region_close(region) delete (region)->arena
