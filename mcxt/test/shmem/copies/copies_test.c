/* Two copies of the library in one process: the host's, and that of the plug-in in MCXT_PLUGIN. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>

#include "copy.h"
#include "mcxt/test/shmem/segments.h"

enum { SIZE = 100, PATIENCE_SECONDS = 60 };

typedef struct Party {
    Copy copy;
    ShmemSegment segment;
    pthread_t thread;
} Party;

static Party host, plugin;
static void *plugin_library;
static const char *name;
static atomic_int arrived, runs, released;

static int hide_proc(const char *call) { return strcmp(call, "/proc") == 0 ? ENOENT : 0; }

/* In a build with probes, neither copy can use /proc. */
static void open_scene(void) {
    alarm(PATIENCE_SECONDS);
    const char *path = getenv("MCXT_PLUGIN");
    plugin_library = dlopen(path != NULL ? path : "MCXT_PLUGIN is not set", RTLD_NOW);
    if (plugin_library == NULL)
        fail_msg("%s", dlerror());
    host.copy = (Copy)THIS_COPY;
    plugin.copy = *(const Copy *)dlsym(plugin_library, "plugin_copy");
    assert_true(plugin.copy.obtain != host.copy.obtain);
    if (host.copy.call_probe != NULL)
        *host.copy.call_probe = *plugin.copy.call_probe = hide_proc;
    name = fresh_name();
    host.segment = ShmemCreate(name, MB, NULL);
    plugin.segment = plugin.copy.attach(name, NULL);
    arrived = runs = released = 0;
}

static void close_scene(void) {
    assert_true(host.copy.detach(host.segment) && plugin.copy.detach(plugin.segment));
    assert_int_equal(dlclose(plugin_library), 0);
}

static bool fill_when_released(void *structure, size_t size, void *arg) {
    (void)arg;
    runs++;
    wait_for(&released, 1);
    return fill(structure, size, 1) != NULL;
}

static void *obtain_table(void *arg) {
    Party *party = arg;
    arrived++;
    return party->copy.obtain(party->segment, "table", SIZE, fill_when_released, NULL);
}

static void start(Party *party, void *(*body)(void *)) {
    assert_int_equal(pthread_create(&party->thread, NULL, body, party), 0);
}

static void finish(Party *party) {
    void *table = NULL;
    pthread_join(party->thread, &table);
    assert_true(table != NULL && is_filled(table, SIZE, 1));
}

static void race(Party *first, Party *second) {
    start(first, obtain_table);
    wait_for(&runs, 1);
    start(second, obtain_table);
    wait_for(&arrived, 2);
    usleep(30000);
    released = 1;
    finish(first);
    finish(second);
    assert_int_equal(runs, 1);
}

TEST(a_structure_is_initialized_once_whichever_copy_is_first) {
    for (int host_first = 0; host_first < 2; host_first++) {
        open_scene();
        race(host_first ? &host : &plugin, host_first ? &plugin : &host);
        close_scene();
    }
}

TEST(a_handle_may_be_passed_to_the_other_copy) {
    open_scene();
    Party guest = {.copy = plugin.copy, .segment = host.segment};
    race(&host, &guest);
    close_scene();
}

/* Without /proc, only a name can lead to the file again. */
#ifndef MCXT_PATH_PROBES
TEST(an_anonymous_segment_is_no_different) {
    open_scene();
    Party owner = {.copy = host.copy, .segment = ShmemCreate(NULL, MB, NULL)};
    Party guest = {.copy = plugin.copy, .segment = owner.segment};
    race(&owner, &guest);
    ShmemDetach(owner.segment);
    close_scene();
}
#endif

TEST(one_copys_detach_does_not_drop_the_others_lock) {
    open_scene();
    start(&host, obtain_table);
    wait_for(&runs, 1);
    assert_true(plugin.copy.detach(plugin.copy.attach(name, NULL)));
    bool is_still_locked = is_locked(SEGMENT_HEADER);
    released = 1;
    finish(&host);
    assert_true(is_still_locked);
    close_scene();
}

static bool call_into_plugin(void *structure, size_t size, void *arg) {
    (void)arg;
    start(&plugin, obtain_table);
    wait_for(&arrived, 1);
    usleep(30000);
    released = 1;
    fill(structure, size, 1);
    return plugin.copy.obtain(plugin.segment, "other", size, fill_when_released, NULL) != NULL;
}

TEST(an_initializer_may_call_a_copy_in_which_a_thread_waits_for_it) {
    open_scene();
    assert_non_null(host.copy.obtain(host.segment, "table", SIZE, call_into_plugin, NULL));
    finish(&plugin);
    assert_int_equal(runs, 1);
    close_scene();
}

static bool succeed(void *arg) { return arg == NULL; }

static void *use_plugin_and_unload_it(void *arg) {
    released = 1;
    obtain_table(&plugin);
    close_scene();
    return arg;
}

TEST(a_thread_may_exit_and_fork_after_the_plugin_has_gone) {
    open_scene();
    run_in_thread(use_plugin_and_unload_it, NULL);
    assert_null(dlopen(getenv("MCXT_PLUGIN"), RTLD_NOW | RTLD_NOLOAD));
    join(spawn(succeed, NULL));
}
