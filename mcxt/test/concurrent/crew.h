/* Threads for the tests of Concurrent contexts. */
#ifndef MCXT_TEST_CONCURRENT_CREW_H
#define MCXT_TEST_CONCURRENT_CREW_H

#include <pthread.h>

#include "mcxt/test/support.h"

/** cmocka's assertions jump, which only the main thread may do. This aborts instead. */
#define REQUIRE(condition) ((condition) ? (void)0 : crew_fail(__FILE__, __LINE__, #condition))
_Noreturn void crew_fail(const char *file, int line, const char *condition);

/** Runs a function in several threads that start together, and waits for them all. */
void run_crew(size_t count, void (*body)(size_t number, void *arg), void *arg);

/** In such a function: waits until every thread of the crew has got this far. */
void crew_meet(void);

#endif
