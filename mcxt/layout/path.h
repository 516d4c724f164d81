/* A context's ancestry as text, for reports. */
#ifndef MCXT_LAYOUT_PATH_H
#define MCXT_LAYOUT_PATH_H

#include "mcxt/base/compiler.h"

#define MCXT_PATH_SIZE 128

/** It is cut from the left if it is long. */
typedef struct mcxt_path {
    char text[MCXT_PATH_SIZE - 2];
    uint8_t path_at;
    uint8_t name_at;
} mcxt_path;

/** Writes the names from the root down to the context, joined by slashes. */
void mcxt_path_write(mcxt_path *path, const struct MemoryContextData *context);

static inline const char *mcxt_path_text(const mcxt_path *path) {
    return path->text + path->path_at;
}

/** The last name of the path. */
static inline const char *mcxt_path_name(const mcxt_path *path) {
    return path->text + path->name_at;
}

#endif
