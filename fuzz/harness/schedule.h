/*
 * Real threads of which one runs at a time, so that an interleaving can be chosen and repeated. The
 * turn passes where the library's probes say that another thread might get in, and at its locks.
 * ThreadSanitizer does not see the turn pass, so to it the threads still race.
 */
#ifndef FUZZ_SCHEDULE_H
#define FUZZ_SCHEDULE_H

#include "fuzz/harness/source.h"

enum { ACTORS = 3 };

/*
 * Runs the body for each actor, in a new thread, again and again until it returns false. So a body
 * that returns true has its thread exit, and another take its place.
 */
void schedule_run(bool (*body)(unsigned actor));

/*
 * Sets when this actor loses its turn: at the first chance, counted from 1, and then at every
 * period-th; 0 is never. The turn then goes this many actors on.
 */
void schedule_plan(unsigned first, unsigned period, unsigned step);

/* Gives the turn to an actor, or to the next that has not ended, and waits to get it back. */
void schedule_pass(unsigned actor);

/* The same, for an actor that can't go on. It is a failure if none can. */
void schedule_wait(unsigned actor);

/* Whether this actor holds one of the library's locks. */
bool schedule_holds_lock(void);

#endif
