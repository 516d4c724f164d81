/* Usage: host SCENE PLUG-IN... It holds a copy of the library if it is linked with one. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "plugin.h"

extern const Plugin host_copy __attribute__((weak));
extern const Plugin vendored_copy __attribute__((weak));
/* A library that is loaded with the program may have set this. */
const Plugin *early_plugin;

static void *open_plugin(const char *path, int scope, const Plugin **plugin) {
    void *library = dlopen(path, RTLD_NOW | scope);
    if (library == NULL)
        (void)fprintf(stderr, "%s\n", dlerror());
    CHECK(library != NULL && (*plugin = dlsym(library, "plugin")) != NULL);
    return library;
}

static void close_plugin(void *library, const char *path) {
    CHECK(dlclose(library) == 0 && dlopen(path, RTLD_NOW | RTLD_NOLOAD) == NULL);
}

static void check_apart(const Plugin *one, const Plugin *other) {
    CHECK(strcmp(one->work(1), other->work(1)) == 0);
    CHECK(one->current() != other->current());
}

static void check_passing(const Plugin *maker, const Plugin *user) {
    size_t bytes = maker->bytes_in_contexts() + user->bytes_in_contexts();
    for (int choice = 0; choice < KINDS * SUPPLIES; choice++) {
        Context context = maker->create(choice % KINDS, choice / KINDS);
        for (size_t size = 8; size < 300000; size *= 4) {
            user->give_up(context, maker->take(context, size), size);
            maker->give_up(context, user->take(context, size), size);
        }
        user->use_up(context);
    }
    CHECK(maker->bytes_in_contexts() + user->bytes_in_contexts() == bytes);
}

static void load_many(int count, char **paths) {
    CHECK(count >= 2);
    const Plugin *plugins[count];
    void *libraries[count];
    char *chunks[count];
    for (int i = 0; i < count; i++) {
        libraries[i] = open_plugin(paths[i], RTLD_LOCAL, &plugins[i]);
        chunks[i] = plugins[i]->work(0);
    }
    for (int i = 0; i < count; i += 2)
        close_plugin(libraries[i], paths[i]);
    for (int i = 0; i < count; i++)
        CHECK((plugins[1]->owner_of(chunks[i]) != NULL) == (i % 2 == 1));
}

static long mapped_pages(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "re");
    CHECK(file != NULL && fscanf(file, "%ld", &pages) == 1 && fclose(file) == 0);
    return pages;
}

static pthread_barrier_t turn;
static const Plugin *loaded;

static void *work_and_outlive(void *unused) {
    loaded->work(80);
    pthread_barrier_wait(&turn);
    pthread_barrier_wait(&turn);
    return unused;
}

static void reload(const char *path) {
    long pages = 0;
    pthread_barrier_init(&turn, NULL, 2);
    for (int round = 0; round < 8; round++) {
        pthread_t thread;
        void *library = open_plugin(path, RTLD_LOCAL, &loaded);
        loaded->work(1);
        CHECK(pthread_create(&thread, NULL, work_and_outlive, NULL) == 0);
        pthread_barrier_wait(&turn);
        close_plugin(library, path);
        pthread_barrier_wait(&turn);
        pthread_join(thread, NULL);
        pid_t child = fork();
        if (child == 0)
            _exit(0);
        int status = -1;
        CHECK(waitpid(child, &status, 0) == child && status == 0);
        /* By then libc has all that it will keep. */
        if (round == 2)
            pages = mapped_pages();
    }
    CHECK(mapped_pages() <= pages);
}

static void reload_in_one_thread(const char *path) {
    for (int round = 0; round < 3; round++) {
        void *library = open_plugin(path, RTLD_LOCAL, &loaded);
        loaded->work(1);
        close_plugin(library, path);
    }
}

static atomic_bool is_over;

static void *ask_until_over(void *unused) {
    while (!is_over)
        CHECK(host_copy.owner_of(&is_over) == NULL);
    return unused;
}

static void unload_while_asked(const char *path) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, ask_until_over, NULL) == 0);
    for (int round = 0; round < 100; round++) {
        void *library = open_plugin(path, RTLD_LOCAL, &loaded);
        loaded->work(0);
        usleep(100);
        close_plugin(library, path);
    }
    is_over = true;
    pthread_join(thread, NULL);
}

/* stdio reads this buffer after every destructor has run. */
static void print_from_a_chunk_at_exit(const Plugin *plugin) {
    CHECK(setvbuf(stdout, plugin->take(plugin->current(), 1000), _IOFBF, 1000) == 0);
}

int main(int argc, char **argv) {
    const char *scene = argv[1];
    const Plugin *plugin = early_plugin != NULL ? early_plugin : &vendored_copy;
    if (strcmp(scene, "many") == 0) {
        load_many(argc - 2, argv + 2);
    } else if (strcmp(scene, "reload") == 0) {
        reload(argv[2]);
    } else if (strcmp(scene, "reload alone") == 0) {
        reload_in_one_thread(argv[2]);
    } else if (strcmp(scene, "asked") == 0) {
        unload_while_asked(argv[2]);
    } else {
        if (argc > 2)
            open_plugin(argv[2], RTLD_GLOBAL, &plugin);
        if (strcmp(scene, "exit") == 0)
            print_from_a_chunk_at_exit(plugin);
        else
            check_apart(&host_copy, plugin);
        if (strcmp(scene, "pass") == 0) {
            check_passing(&host_copy, plugin);
            check_passing(plugin, &host_copy);
        }
    }
    puts("done");
    return 0;
}
