/* Loads the library named by its argument, and lets a thread that used it exit after dlclose. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>

static void *use_and_unload(void *path) {
    void *library = dlopen(path, RTLD_NOW);
    char *(*copy)(const char *) = library ? dlsym(library, "mcxt_pstrdup") : NULL;
    if (copy == NULL) {
        fprintf(stderr, "%s\n", dlerror());
        return NULL;
    }
    puts(copy("allocated"));
    return dlclose(library) == 0 ? path : NULL;
}

int main(int argc, char **argv) {
    pthread_t thread;
    void *result = NULL;
    if (argc != 2 || pthread_create(&thread, NULL, use_and_unload, argv[1]) != 0)
        return 2;
    pthread_join(thread, &result);
    puts(dlopen(argv[1], RTLD_NOW | RTLD_NOLOAD) ? "still mapped" : "unmapped");
    return result != NULL ? 0 : 1;
}
