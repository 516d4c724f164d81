/* A library that loads a plug-in before the program starts, as a preloaded profiler might. */
#include <dlfcn.h>

#include "plugin.h"

extern const Plugin *early_plugin;

__attribute__((constructor)) static void load_early(void) {
    early_plugin = dlsym(dlopen(getenv("EARLY_PLUGIN"), RTLD_NOW), "plugin");
    early_plugin->work(0);
}
