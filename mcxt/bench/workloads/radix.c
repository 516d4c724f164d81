/*
 * Loads `count` random 64-bit keys into a radix tree, then releases it. A node has room for 4, 16,
 * 64 or 256 children and moves to the next size when full. Each size has a region of its own: a
 * Slab, where the allocator has one. An operation is one key.
 */
#include "mcxt/bench/region.h"

enum { NODE_SIZES = 4, DIRECT = NODE_SIZES - 1, LEVELS = 8 };

/* A DIRECT node indexes its children by key byte; the others list the bytes after the children. */
typedef struct RadixNode {
    uint16_t size_index;
    uint16_t count;
    struct RadixNode *children[];
} RadixNode;

static Region regions[NODE_SIZES];
static uint32_t nodes_made;

void bench_setup(void) { peer_setup(); }

static size_t capacity_of(size_t size_index) { return (size_t)4 << (2 * size_index); }

static size_t node_bytes(size_t size_index) {
    size_t per_child = sizeof(RadixNode *) + (size_index == DIRECT ? 0 : 1);
    return sizeof(RadixNode) + capacity_of(size_index) * per_child;
}

static uint8_t *key_bytes(RadixNode *node) {
    return (uint8_t *)&node->children[capacity_of(node->size_index)];
}

static RadixNode *make_node(size_t size_index) {
    RadixNode *node = region_alloc_from(&regions[size_index], node_bytes(size_index));
    node->size_index = (uint16_t)size_index;
    node->count = 0;
    if (size_index == DIRECT)
        memset((void *)node->children, 0, capacity_of(DIRECT) * sizeof(RadixNode *));
    nodes_made++;
    return node;
}

/* The node must have room, and must not hold the byte yet. */
static RadixNode **add_slot(RadixNode *node, uint8_t byte) {
    if (node->size_index == DIRECT)
        return &node->children[byte];
    key_bytes(node)[node->count] = byte;
    node->children[node->count] = NULL;
    return &node->children[node->count++];
}

static RadixNode *grow_node(RadixNode *full) {
    RadixNode *node = make_node(full->size_index + 1U);
    for (size_t i = 0; i < full->count; i++)
        *add_slot(node, key_bytes(full)[i]) = full->children[i];
    region_free(&regions[full->size_index], full);
    return node;
}

/* Finds or adds the byte's slot in the node that `link` points to, making that node if need be. */
static RadixNode **descend(RadixNode **link, uint8_t byte) {
    if (*link == NULL)
        *link = make_node(0);
    RadixNode *node = *link;
    if (node->size_index != DIRECT) {
        for (size_t i = 0; i < node->count; i++)
            if (key_bytes(node)[i] == byte)
                return &node->children[i];
        if (node->count == capacity_of(node->size_index))
            *link = node = grow_node(node);
    }
    return add_slot(node, byte);
}

static void free_tree(RadixNode *node, int levels) /* NOLINT(misc-no-recursion) */
{
    if (node == NULL || levels == 0)
        return;
    size_t slots = node->size_index == DIRECT ? capacity_of(DIRECT) : node->count;
    for (size_t i = 0; i < slots; i++)
        free_tree(node->children[i], levels - 1);
    region_free(&regions[node->size_index], node);
}

static void load(Pass *pass) {
    static RadixNode value;
    pass->ops_per_batch = pass->count;
    while (pass_next_batch(pass)) {
        RadixNode *root = NULL;
        uint64_t random = 3;
        nodes_made = 0;
        for (size_t i = 0; i < NODE_SIZES; i++)
            region_open(&regions[i], KIND_SLAB, node_bytes(i));
        for (size_t left = pass->count; left > 0; left--) {
            uint64_t key = next_random(&random);
            RadixNode **link = &root;
            for (int level = LEVELS - 1; level >= 0; level--)
                link = descend(link, (uint8_t)(key >> (8 * level)));
            *link = &value;
        }
        pass->checksum = nodes_made;
        if (PEER_FREES_ONE_BY_ONE)
            free_tree(root, LEVELS);
        for (size_t i = NODE_SIZES; i > 0; i--)
            region_close(&regions[i - 1]);
    }
}

const Workload bench_workloads[] = {
    {"load", {load}},
    {NULL, {NULL}},
};
