/*
 * A lane: the part of a Concurrent context that one thread allocates from. It is an AllocSet that
 * only its owner changes. Another thread that frees one of its chunks pushes that on the lane's
 * queue, with no lock, and the owner empties the queue when it next needs room.
 *
 * A lane whose thread has exited is an orphan. Its queue is closed, and its chunks are freed under
 * the lock. It goes to the next thread that needs a lane, or is deleted once it is empty.
 */
#ifndef MCXT_KINDS_LANE_H
#define MCXT_KINDS_LANE_H

#include <stdatomic.h>

#include "mcxt/base/probe.h"
#include "mcxt/kinds/allocset.h"

/** A place in a circular list. */
typedef struct mcxt_ring {
    struct mcxt_ring *next;
    struct mcxt_ring *previous;
} mcxt_ring;

/* Wide enough that two fields this far apart never share a cache line, or a prefetched pair. */
#define MCXT_LANE_GAP 128

typedef struct mcxt_lane {
    mcxt_allocset set;
    char gap_before_owner[MCXT_LANE_GAP];
    /*
     * The head of the ring of its thread's lanes, which stands for that thread. NULL in an orphan.
     */
    _Atomic(mcxt_ring *) owner;
    /* These two are under the lock. */
    mcxt_ring in_context;
    mcxt_ring in_thread; /* or, in an orphan, among its context's orphans */
    char gap_before_queue[MCXT_LANE_GAP];
    _Atomic(char *) queue;
    char gap_after_queue[MCXT_LANE_GAP];
} mcxt_lane;

extern MCXT_HIDDEN const mcxt_methods mcxt_lane_methods;

/** The head of the ring of this thread's lanes; NULL until it has one. */
extern MCXT_HIDDEN MCXT_THREAD_LOCAL mcxt_ring *mcxt_own_lanes;

static inline MemoryContext mcxt_lane_context(mcxt_lane *lane) { return &lane->set.base; }

static inline void mcxt_ring_clear(mcxt_ring *ring) { ring->next = ring->previous = ring; }

static inline void mcxt_ring_add(mcxt_ring *head, mcxt_ring *place) {
    *place = (mcxt_ring){head->next, head};
    MCXT_PROBE_YIELD();
    head->next = head->next->previous = place;
}

static inline void mcxt_ring_remove(mcxt_ring *place) {
    place->previous->next = place->next;
    place->next->previous = place->previous;
    mcxt_ring_clear(place);
}

/* The caller of these holds the lock. */

/** Makes a new lane, or an orphan, this thread's. */
void mcxt_lane_adopt(mcxt_lane *lane);

/** Makes one of this thread's lanes an orphan, and frees what is queued. */
void mcxt_lane_abandon(mcxt_lane *lane);

/** Deletes a lane with all its chunks. */
void mcxt_lane_delete(mcxt_lane *lane);

#endif
