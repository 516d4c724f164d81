"""Makes a repository of the PostgreSQL code that ci/bazelw fetches, as one archive for each part."""

_PARTS = {
    "libpg_query.tar": "libpg-query-source",
    "postgresql18.tar": "postgresql18/include/server",
}

def _postgres_code_impl(ctx):
    env = ctx.os.environ
    user_cache = env.get("XDG_CACHE_HOME") or env.get("HOME", "") + "/.cache"
    cache = env.get("MCXT_CACHE") or user_cache + "/mcxt"
    for archive, folder in _PARTS.items():
        if ctx.execute(["tar", "-cf", archive, "-C", cache + "/" + folder, "."]).return_code != 0:
            # The tests say what is missing.
            ctx.file(archive, "", executable = False)
    ctx.file("BUILD", "exports_files({})\n".format(_PARTS.keys()), executable = False)

postgres_code = repository_rule(
    implementation = _postgres_code_impl,
    environ = ["HOME", "MCXT_CACHE", "MCXT_PACKAGES_STAMP", "XDG_CACHE_HOME"],
    local = True,
)
