/*
 * Lua in a context: a script gives the result that it gives on malloc, and a budget stops one that
 * runs away. Exits with 1 if either fails.
 */
#include <mcxt/mcxt.h>

#include <lua5.4/lauxlib.h>
#include <lua5.4/lualib.h>
#include <stdio.h>
#include <string.h>

#define BUDGET ((size_t)8 * 1024 * 1024)

static const char word_count[] =
    "local counts, words = {}, {}\n"
    "for i = 1, 5000 do\n"
    "  local word = string.rep(string.char(97 + i * i % 26), 1 + i % 60) .. i % 97\n"
    "  if not counts[word] then words[#words + 1] = word end\n"
    "  counts[word] = (counts[word] or 0) + 1\n"
    "end\n"
    "table.sort(words)\n"
    "local hash = 0\n"
    "for _, word in ipairs(words) do hash = (hash * 31 + #word * counts[word]) % 1000000007 end\n"
    "return #words .. ' words, ' .. #table.concat(words) .. ' letters, hash ' .. hash\n";

static const char runaway[] = "local kept = {}\n"
                              "for i = 1, 100000 do kept[i] = string.rep('x', 1000) .. i end\n"
                              "return 'finished'\n";

/* Lua's whole allocator interface. */
static void *allocate_for_lua(void *context, void *chunk, size_t old_size, size_t size) {
    (void)old_size;
    if (size > 0)
        return MemoryContextRealloc(context, chunk, size);
    pfree(chunk);
    return NULL;
}

static int open_libraries(lua_State *lua) {
    luaL_openlibs(lua);
    return 0;
}

/* Runs a script, and returns its result or its error as a string in the current context. */
static const char *run(lua_State *lua, const char *script) {
    lua_pushcfunction(lua, open_libraries);
    if (lua_pcall(lua, 0, 0, 0) == LUA_OK && luaL_loadstring(lua, script) == LUA_OK)
        lua_pcall(lua, 0, 1, 0);
    const char *result = pstrdup(lua_tostring(lua, -1));
    lua_pop(lua, 1);
    return result;
}

int main(void) {
    lua_State *lua = luaL_newstate();
    if (lua == NULL)
        return 1;
    const char *on_malloc = run(lua, word_count);
    lua_close(lua);

    MemoryContext context = AllocSetContextCreate(TopMemoryContext, "Lua", ALLOCSET_DEFAULT_SIZES);
    MemoryContextSetLimit(context, BUDGET);
    lua = lua_newstate(allocate_for_lua, context);
    if (lua == NULL)
        return 1;
    const char *on_mcxt = run(lua, word_count);
    const char *stopped = run(lua, runaway);
    lua_gc(lua, LUA_GCCOLLECT);
    const char *afterwards = run(lua, "return 'still ' .. string.upper('running')");
    size_t peak = MemoryContextMemPeak(context);
    lua_close(lua);
    MemoryContextDelete(context);

    printf("on malloc:  %s\non mcxt:    %s\n", on_malloc, on_mcxt);
    printf("runaway:    %s, at %zu of %zu bytes\nafterwards: %s\n", stopped, peak, BUDGET,
           afterwards);
    bool same = strstr(on_malloc, "hash") != NULL && strcmp(on_malloc, on_mcxt) == 0;
    bool stopped_cleanly = strcmp(stopped, "not enough memory") == 0 && peak <= BUDGET &&
                           strcmp(afterwards, "still RUNNING") == 0;
    return same && stopped_cleanly ? 0 : 1;
}
