/*
 * jansson in a context: a document is parsed, written out again, and released by one reset. The
 * text equals what jansson writes on malloc. Exits with 1 if it does not.
 */
#include <mcxt/mcxt.h>

#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define DOCUMENT "/usr/share/iso-codes/json/iso_3166-1.json"
#define FORMAT (JSON_COMPACT | JSON_SORT_KEYS)

/* jansson's hooks take no argument, so they follow the current context. */
static void *allocate(size_t size) { return MemoryContextMalloc(CurrentMemoryContext, size); }

static void leave_to_the_reset(void *chunk) { (void)chunk; }

static json_t *load(void) {
    json_error_t error;
    json_t *document = json_load_file(DOCUMENT, 0, &error);
    if (document == NULL) {
        (void)fprintf(stderr, "%s (Debian's iso-codes has this file)\n", error.text);
        exit(1);
    }
    return document;
}

static bool round_trip_gives(const char *expected, MemoryContext context) {
    MCXT_SCOPED_SWITCH(context);
    const char *text = json_dumps(load(), FORMAT);
    bool same = text != NULL && strcmp(text, expected) == 0 && !MemoryContextIsEmpty(context);
    printf("%-8s %s, in %zu bytes\n", MemoryContextGetName(context),
           same ? "equals malloc" : "DIFFERS", MemoryContextMemAllocated(context, true));
    MemoryContextReset(context); /* in place of json_decref and free */
    return same;
}

int main(void) {
    json_t *document = load();
    char *on_malloc = json_dumps(document, FORMAT);
    json_decref(document);
    if (on_malloc == NULL)
        return 1;

    MemoryContext top = TopMemoryContext;
    json_set_alloc_funcs(allocate, pfree);
    bool freeing =
        round_trip_gives(on_malloc, AllocSetContextCreate(top, "AllocSet", ALLOCSET_DEFAULT_SIZES));
    json_set_alloc_funcs(allocate, leave_to_the_reset);
    bool never_freeing =
        round_trip_gives(on_malloc, BumpContextCreate(top, "Bump", ALLOCSET_DEFAULT_SIZES));
    free(on_malloc);
    return freeing && never_freeing ? 0 : 1;
}
