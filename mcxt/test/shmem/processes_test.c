/* Real processes at once, some killed midway. */
#include <sched.h>
#include <sys/time.h>
#include <time.h>

#include "segments.h"

enum { WORKERS = 4, NAMES = 200, ROUNDS = 4000, STRUCT_SIZE = 24 };

typedef struct Race {
    ShmemSegment segment;
    const char *name;
    atomic_int started, rounds;
    atomic_int creators[NAMES];
} Race;

/* The race's own record lies in a segment apart. */
static Race *new_race(ShmemSegment segment) {
    ShmemSetDefault(ShmemCreate(NULL, sizeof(Race) + SEGMENT_HEADER, NULL));
    Race *race = ShmemAlloc(sizeof *race);
    race->segment = segment;
    return race;
}

static void end_race(Race *race) {
    ShmemDetach(race->segment);
    ShmemDetach(ShmemGetDefault());
}

/* Marks each word of new memory. Returns false if anyone has marked one before. */
static bool claim(void *memory, size_t size) {
    atomic_int *words = memory;
    bool is_ours = true;
    for (size_t i = 0; i < size / sizeof *words; i++)
        is_ours &= atomic_exchange(&words[i], 1) == 0;
    return is_ours;
}

static bool claim_struct(Race *race, int number) {
    char name[16];
    (void)snprintf(name, sizeof name, "%d", number);
    bool found;
    void *structure = ShmemSegmentInitStruct(race->segment, name, STRUCT_SIZE, &found);
    race->creators[number] += !found;
    return found || claim(structure, STRUCT_SIZE);
}

static bool work(void *arg) {
    Race *race = arg;
    /* Spinning gets the workers onto the processors together. */
    for (race->started++; race->started < WORKERS;)
        sched_yield();
    for (int round = 0; round < ROUNDS; round++, race->rounds++) {
        size_t size = round % 1000 == 0 ? BLCKSZ : 4 + 4 * (size_t)(round % 8);
        if (!claim(ShmemSegmentAlloc(race->segment, size), size) ||
            (round % 4 == 0 && !claim_struct(race, round / 4 % NAMES)))
            return false;
    }
    return true;
}

static bool count_struct(const ShmemStructInfo *info, void *arg) {
    ++*(int *)arg;
    return info->ready && info->size == STRUCT_SIZE;
}

static void run_race(int victims, int kill_after) {
    Race *race = new_race(ShmemCreate(NULL, 2 * MB, NULL));
    pid_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        workers[i] = spawn(work, race);
    wait_for(&race->rounds, kill_after);
    for (int i = 0; i < WORKERS; i++)
        (i < victims ? kill_child : join)(workers[i]);

    int structures = 0;
    assert_true(ShmemSegmentWalk(race->segment, count_struct, &structures));
    assert_int_equal(structures, NAMES);
    /* A victim may have created a structure and died before it could say so. */
    int creations = 0;
    for (int i = 0; i < NAMES; i++) {
        assert_in_range(race->creators[i], 0, 1);
        creations += race->creators[i];
    }
    assert_in_range(creations, NAMES - victims, NAMES);
    end_race(race);
}

static int repeats(void) { return is_fast() ? 30 : 2; }

TEST(concurrent_allocations_never_overlap_and_each_name_has_one_creator) {
    for (int i = 0; i < repeats(); i++)
        run_race(0, 0);
}

TEST(killed_workers_hold_up_nobody) {
    for (int i = 0; i < repeats(); i++)
        run_race(WORKERS - 1, 1 + 50 * i);
}

static bool create_or_attach(void *arg) {
    Race *race = arg;
    for (race->started++; race->started < WORKERS;)
        sched_yield();
    ShmemSegment segment = ShmemCreate(race->name, MB, &(ShmemOptions){.attach_if_exists = true});
    bool found;
    ++*(atomic_int *)ShmemSegmentInitStruct(segment, "most of it", MB - 4096, &found);
    ShmemDetach(segment);
    return true;
}

TEST(racing_creators_share_one_segment_and_one_large_structure) {
    for (int i = 0; i < repeats(); i++) {
        Race *race = new_race(NULL);
        race->name = fresh_name();
        pid_t workers[WORKERS];
        for (int j = 0; j < WORKERS; j++)
            workers[j] = spawn(create_or_attach, race);
        for (int j = 0; j < WORKERS; j++)
            join(workers[j]);
        race->segment = ShmemAttach(race->name, NULL);
        bool found;
        atomic_int *visits = ShmemSegmentInitStruct(race->segment, "most of it", MB - 4096, &found);
        assert_int_equal(*visits, WORKERS);
        end_race(race);
    }
}

static bool create_until_killed(void *arg) {
    Race *race = arg;
    for (race->started++; race->started > 0;) {
        ShmemRemove(race->name);
        ShmemDetach(ShmemCreate(race->name, 256 * KB, NULL));
    }
    return false;
}

TEST(a_killed_creator_leaves_a_whole_segment_or_none) {
    for (int i = 0; i < 2 * repeats(); i++) {
        Race *race = new_race(NULL);
        race->name = fresh_name();
        pid_t creator = spawn(create_until_killed, race);
        wait_for(&race->started, 1);
        usleep(37 * (unsigned)i);
        kill_child(creator);
        remove_drafts(MCXT_SHARED_PREFIX, creator);
        race->segment = ShmemTryAttach(race->name, NULL);
        if (race->segment == NULL)
            assert_int_equal(errno, ENOENT);
        else
            assert_int_equal(ShmemSegmentFreeSpace(race->segment), 256 * KB - SEGMENT_HEADER);
        end_race(race);
    }
}

/* Processes seldom meet within a few instructions. A signal handler stands in for one that does. */
enum { INTERRUPTIONS = 1000 };
static Race *interrupted_race;
static atomic_int interruptions, overlaps;

/* One shot at a time: a periodic timer could starve the loop on a slow machine. */
static bool arm_timer(void) {
    return setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 40}, NULL) == 0;
}

static void allocate_in_handler(int number) {
    (void)number;
    void *memory = ShmemSegmentAlloc(interrupted_race->segment, 8);
    overlaps += !claim(memory, 8) || !claim_struct(interrupted_race, interruptions % NAMES);
    if (++interruptions < INTERRUPTIONS)
        arm_timer();
}

static bool work_under_interruptions(void *arg) {
    Race *race = interrupted_race = arg;
    if (sigaction(SIGALRM, &(struct sigaction){.sa_handler = allocate_in_handler}, NULL) != 0 ||
        !arm_timer())
        return false;
    while (interruptions < INTERRUPTIONS && ShmemSegmentFreeSpace(race->segment) > MB)
        overlaps += !claim(ShmemSegmentAlloc(race->segment, 4), 4);
    return signal(SIGALRM, SIG_IGN) != SIG_ERR && interruptions > 0 && overlaps == 0;
}

TEST(an_allocation_may_be_overtaken_at_any_instruction) {
    Race *race = new_race(ShmemCreate(NULL, is_fast() ? 16 * MB : 2 * MB, NULL));
    join(spawn(work_under_interruptions, race));
    end_race(race);
}
