/*
 * Samples: the live chunks that were picked, for the profile or to be guarded. Their records lie
 * outside the contexts, under one lock, so any thread can take a profile of them all. A function
 * here takes that lock itself, unless it says otherwise.
 */
#ifndef MCXT_SAMPLING_SAMPLES_H
#define MCXT_SAMPLING_SAMPLES_H

#include <stdatomic.h>

#include "mcxt/layout/context.h"
#include "mcxt/sampling/trace.h"

typedef struct mcxt_sample {
    _Atomic(struct mcxt_sample *) next_in_bucket;
    _Atomic(struct mcxt_sample *) *link_in_bucket;
    struct mcxt_sample *older; /* in its context's list */
    struct mcxt_sample **link_in_list;
    MemoryContext context; /* perhaps a lane */
    mcxt_chunk chunk;      /* where its kind put it */
    bool is_nofree;
    struct mcxt_site *site;        /* NULL unless it is in the profile */
    double weight;                 /* how many such chunks it stands for there */
    struct mcxt_guard_slot *guard; /* NULL unless the program was given a guarded chunk instead */
} mcxt_sample;

/** One context's samples. */
typedef struct mcxt_sample_list {
    mcxt_sample *newest;
    /* Only a lane's list has these, since no walk of the tree finds a lane. */
    MemoryContext lane_of;
    struct mcxt_sample_list *next_lane;
    struct mcxt_sample_list **link_to_lane;
} mcxt_sample_list;

/** Maps the tables, unless that has been done. Returns false if the system refuses. */
bool mcxt_samples_prepare(void);

/** Enters a lane's list among those that belong to a Concurrent context, or takes it out. */
void mcxt_samples_add_lane(mcxt_sample_list *list, MemoryContext concurrent);
void mcxt_samples_remove_lane(mcxt_sample_list *list);

/**
 * Adds a copy of a sample whose links and site are not set. With a trace, it goes in the profile
 * too. Returns NULL if the system refuses memory.
 */
mcxt_sample *mcxt_sample_add(mcxt_sample_list *list, const mcxt_sample *model,
                             const mcxt_trace *trace);

/** The sample of a context's chunk, by the place that its kind gave it; or NULL. */
mcxt_sample *mcxt_sample_of(MemoryContext context, const void *pointer);

/** Follows a resize. The guard is the one that the sample has, or NULL if that is to end. */
void mcxt_sample_resized(mcxt_sample *sample, const mcxt_chunk *chunk,
                         struct mcxt_guard_slot *guard);

void mcxt_sample_remove(mcxt_sample *sample);

/** Gives the list of a context that is not Concurrent, or NULL if it has none. */
typedef mcxt_sample_list *(*mcxt_list_finder)(MemoryContext context);

/* The caller of these two holds the lock. */

/** Visits the samples of a subtree that this thread is using. */
void mcxt_samples_visit(MemoryContext root, mcxt_list_finder list_of,
                        void (*visit)(mcxt_sample *sample));

/** Visits those of every thread. */
void mcxt_samples_visit_all(void (*visit)(mcxt_sample *sample));

#endif
