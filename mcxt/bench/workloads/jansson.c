/* Parses the JSON file that the pass's option names, then releases it. */
#include <fcntl.h>
#include <jansson.h>
#include <sys/mman.h>
#include <unistd.h>

#include "mcxt/bench/region.h"

static Region region;

void bench_setup(void) {
    json_object_seed(1);
    peer_setup();
}

static void *alloc_hook(size_t size) { return region_alloc(&region, size); }

static void free_hook(void *chunk) { region_free(&region, chunk); }

static uint32_t count_values(json_t *value) /* NOLINT(misc-no-recursion) */
{
    uint32_t count = 1;
    for (size_t i = 0; i < json_array_size(value); i++)
        count += count_values(json_array_get(value, i));
    for (void *at = json_object_iter(value); at != NULL; at = json_object_iter_next(value, at))
        count += count_values(json_object_iter_value(at));
    return count;
}

static void parse_and_release(Pass *pass, Kind kind, bool one_by_one) {
    /* A mapped file does not count towards peak memory. */
    int file = open(pass->option, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        worker_fail("can't open the JSON file");
    size_t length = (size_t)lseek(file, 0, SEEK_END);
    char *text = mmap(NULL, length, PROT_READ, MAP_PRIVATE, file, 0);
    if (text == MAP_FAILED)
        worker_fail("can't map the JSON file");
    close(file);

    pass->ops_per_batch = 1;
    region_open(&region, kind, 0);
    while (pass_next_batch(pass)) {
        json_t *document = json_loadb(text, length, 0, NULL);
        if (document == NULL)
            worker_fail("the JSON file is malformed");
        if (pass->batches_begun == 1)
            pass->checksum = count_values(document);
        if (one_by_one)
            json_decref(document);
        else
            region_reset(&region);
    }
    region_close(&region);
    munmap(text, length);
}

#if !PEER_CANNOT_FREE

/* Every chunk is freed, as with malloc, and the region is never reset. */
static void parse_then_decref(Pass *pass) {
    json_set_alloc_funcs(alloc_hook, free_hook);
    parse_and_release(pass, KIND_ALLOCSET, true);
}

#endif

/* jansson frees its scratch strings as it goes, and a reset takes the rest where there is one. */
static void parse_freeing(Pass *pass) {
    json_set_alloc_funcs(alloc_hook, free_hook);
    parse_and_release(pass, KIND_ALLOCSET, PEER_FREES_ONE_BY_ONE);
}

#if !PEER_FREES_ONE_BY_ONE && !PEER_CANNOT_FREE

static void *nofree_hook(size_t size) { return region_alloc_nofree(&region, size); }

static void ignore_hook(void *chunk) { (void)chunk; }

/* The scratch strings stay until the reset. */
static void parse_never_freeing(Pass *pass) {
    json_set_alloc_funcs(nofree_hook, ignore_hook);
    parse_and_release(pass, KIND_NOFREE, false);
}

#endif

const Workload bench_workloads[] = {
#if !PEER_CANNOT_FREE
    {"decref", {parse_then_decref}},
#endif
    {"freeing", {parse_freeing}},
#if !PEER_FREES_ONE_BY_ONE && !PEER_CANNOT_FREE
    {"never_freeing", {parse_never_freeing}},
#endif
    {NULL, {NULL}},
};
