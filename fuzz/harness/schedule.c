#include "fuzz/harness/schedule.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "fuzz/harness/source.h"
#include "mcxt/base/probe.h"

BEGIN_BY_TURNS

/* So many waits in a row mean that every actor is waiting. */
enum { LONGEST_STANDSTILL = 100, STACK_SIZE = 256 << 10 };

typedef struct Actor {
    atomic_int has_turn;
    bool has_ended;
    unsigned until_pass, period, step;
    unsigned locks; /* a bit for each that it holds */
} Actor;

static Actor actors[ACTORS];
static bool (*actor_body)(unsigned actor);
static unsigned standstill;
static cpu_set_t processor;
static _Thread_local Actor *self;

static unsigned own_number(void) { return (unsigned)(self - actors); }

/* Fences order the turns for the processor. ThreadSanitizer takes no notice of them. */
static void await_turn(void) {
    while (atomic_load_explicit(&self->has_turn, memory_order_relaxed) == 0)
        syscall(SYS_futex, &self->has_turn, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, 0);
    atomic_thread_fence(memory_order_acquire);
}

static void give_turn(unsigned number) {
    for (unsigned tries = 0; tries < ACTORS && actors[number % ACTORS].has_ended; tries++)
        number++;
    Actor *next = &actors[number % ACTORS];
    if (next == self)
        return;
    atomic_store_explicit(&self->has_turn, 0, memory_order_relaxed);
    atomic_thread_fence(memory_order_release);
    atomic_store_explicit(&next->has_turn, 1, memory_order_relaxed);
    syscall(SYS_futex, &next->has_turn, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

void schedule_pass(unsigned actor) {
    standstill = 0;
    give_turn(actor);
    await_turn();
}

void schedule_wait(unsigned actor) {
    REQUIRE(++standstill < LONGEST_STANDSTILL);
    give_turn(actor);
    await_turn();
}

void schedule_plan(unsigned first, unsigned period, unsigned step) {
    standstill = 0;
    self->until_pass = first;
    self->period = period;
    self->step = step;
}

bool schedule_holds_lock(void) { return self->locks != 0; }

#ifdef MCXT_PATH_PROBES

static void offer_turn(void) {
    if (self == NULL || self->until_pass == 0 || --self->until_pass != 0)
        return;
    self->until_pass = self->period;
    schedule_pass(own_number() + self->step);
}

static unsigned holder_of(unsigned bit) {
    unsigned number = 0;
    while (number < ACTORS && !(actors[number].locks & bit))
        number++;
    return number;
}

/* The wait for a lock happens here, so the real one never blocks the thread that has the turn. */
static void follow_lock(unsigned name, bool is_taking) {
    if (self == NULL)
        return;
    unsigned bit = 1U << name;
    if (!is_taking) {
        REQUIRE(self->locks & bit);
        self->locks &= ~bit;
        offer_turn();
        return;
    }
    /* Only a lock that comes later in the order may be taken. */
    REQUIRE(self->locks < bit);
    offer_turn();
    while (holder_of(bit) != ACTORS)
        schedule_wait(holder_of(bit));
    standstill = 0;
    self->locks |= bit;
}

static void set_probes(bool on) {
    mcxt_probe_yield = on ? offer_turn : NULL;
    mcxt_probe_on_lock = on ? follow_lock : NULL;
}

#else

static void set_probes(bool on) { (void)on; }

#endif

static pthread_t start_thread(void *(*function)(void *), Actor *actor) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    /* A turn passes much sooner within one processor. */
    pthread_attr_setaffinity_np(&attributes, sizeof processor, &processor);
    REQUIRE(pthread_create(&thread, &attributes, function, actor) == 0);
    pthread_attr_destroy(&attributes);
    return thread;
}

static void *run_body(void *actor) {
    self = actor;
    return actor_body(own_number()) ? actor : NULL;
}

/* The library works as a thread exits, so the actor keeps its turn until the join. */
static void *run_actor(void *actor) {
    self = actor;
    await_turn();
    for (void *again = actor; again != NULL;) {
        pthread_join(start_thread(run_body, actor), &again);
        REQUIRE(self->locks == 0);
    }
    self->has_ended = true;
    standstill = 0;
    give_turn(own_number());
    return NULL;
}

void schedule_run(bool (*body)(unsigned actor)) {
    pthread_t threads[ACTORS];
    actor_body = body;
    CPU_ZERO(&processor);
    CPU_SET((size_t)sched_getcpu(), &processor);
    for (unsigned number = 0; number < ACTORS; number++)
        actors[number] = (Actor){.has_turn = number == 0};
    set_probes(true);
    for (unsigned number = 0; number < ACTORS; number++)
        threads[number] = start_thread(run_actor, &actors[number]);
    for (unsigned number = 0; number < ACTORS; number++)
        pthread_join(threads[number], NULL);
    set_probes(false);
}

END_BY_TURNS
