/*
 * Runs the Lua script that the pass's option names, in a new interpreter each time. Lua frees every
 * chunk, and the region is never reset.
 */
#include <lauxlib.h>
#include <lua.h>
#include <lualib.h>

#include "mcxt/bench/region.h"

void bench_setup(void) { peer_setup(); }

#if !PEER_CANNOT_FREE

static void *allocator_hook(void *user, void *chunk, size_t old_size, size_t size) {
    Region *region = user;
    (void)old_size;
    if (size != 0)
        return region_realloc(region, chunk, size);
    if (chunk != NULL)
        region_free(region, chunk);
    return NULL;
}

static void script(Pass *pass) {
    Region region;
    pass->ops_per_batch = 1;
    region_open(&region, KIND_ALLOCSET, 0);
    while (pass_next_batch(pass)) {
        lua_State *lua = lua_newstate(allocator_hook, &region);
        luaL_openlibs(lua);
        if (luaL_dofile(lua, pass->option))
            worker_fail(lua_tostring(lua, -1));
        pass->checksum = (uint32_t)lua_tointeger(lua, -1);
        lua_close(lua);
    }
    region_close(&region);
}

#endif

const Workload bench_workloads[] = {
#if !PEER_CANNOT_FREE
    {"script", {script}},
#endif
    {NULL, {NULL}},
};
