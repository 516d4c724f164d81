#include "mcxt/test/concurrent/crew.h"

#include <stdio.h>
#include <stdlib.h>

enum { LARGEST_CREW = 64 };

typedef struct Member {
    pthread_t thread;
    size_t number;
    void (*body)(size_t number, void *arg);
    void *arg;
} Member;

static pthread_barrier_t meeting;

void crew_fail(const char *file, int line, const char *condition) {
    (void)fprintf(stderr, "%s:%d: failed: %s (last error: %s)\n", file, line, condition,
                  mcxt_error_message());
    abort();
}

void crew_meet(void) { pthread_barrier_wait(&meeting); }

static void *run_member(void *arg) {
    const Member *member = arg;
    crew_meet();
    member->body(member->number, member->arg);
    return NULL;
}

void run_crew(size_t count, void (*body)(size_t number, void *arg), void *arg) {
    Member members[LARGEST_CREW];
    REQUIRE(count <= LARGEST_CREW && pthread_barrier_init(&meeting, NULL, (unsigned)count) == 0);
    for (size_t i = 0; i < count; i++) {
        members[i] = (Member){.number = i, .body = body, .arg = arg};
        REQUIRE(pthread_create(&members[i].thread, NULL, run_member, &members[i]) == 0);
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(members[i].thread, NULL);
    pthread_barrier_destroy(&meeting);
}
