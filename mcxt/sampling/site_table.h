/*
 * Sites: each is a stack, and the path of the context that it allocated in. The caller of every
 * function here holds the lock on samples.
 */
#ifndef MCXT_SAMPLING_SITE_TABLE_H
#define MCXT_SAMPLING_SITE_TABLE_H

#include "mcxt/layout/path.h"

/** What some samples stand for. */
typedef struct mcxt_estimate {
    double chunks;
    double bytes;
} mcxt_estimate;

static inline void mcxt_estimate_add(mcxt_estimate *sum, double weight, size_t size) {
    sum->chunks += weight;
    sum->bytes += weight * (double)size;
}

typedef struct mcxt_site {
    struct mcxt_site *next;
    uint64_t hash;
    size_t holders;          /* live samples */
    mcxt_estimate allocated; /* ever */
    mcxt_estimate live;      /* only while a profile is being taken; otherwise zeros */
    mcxt_path path;
    size_t depth;
    void *frames[];
} mcxt_site;

/** Maps the table, unless that has been done. Returns false if the system refuses. */
bool mcxt_sites_prepare(void);

/** Finds or adds a site, and counts one more holder. NULL if the system refuses memory. */
mcxt_site *mcxt_site_hold(void *const *frames, size_t depth, const mcxt_path *path);

/** The site after this one, or for NULL the first; NULL at the end. */
mcxt_site *mcxt_next_site(const mcxt_site *site);

#endif
