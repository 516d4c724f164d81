"""Makes a repository of the cmocka source package that ci/bazelw unpacks."""

_BUILD = """load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "cmocka",
    srcs = ["src/cmocka.c"],
    hdrs = glob(["include/*.h"]),
    # Its warnings are not ours to fix, and optimising it would only slow the build.
    copts = ["-w", "-O0", "-std=gnu11"],
    includes = ["include"],
    linkstatic = True,
    local_defines = [
        "HAVE_CLOCK_REALTIME",
        "HAVE_GCC_THREAD_LOCAL_STORAGE",
        "HAVE_INTTYPES_H",
        "HAVE_MALLOC_H",
        "HAVE_SIGLONGJMP",
        "HAVE_SIGNAL_H",
        "HAVE_STRINGS_H",
        "HAVE_STRSIGNAL",
        "HAVE_STRUCT_TIMESPEC",
    ],
    visibility = ["//visibility:public"],
)
"""

_MISSING = '#error "cmocka\'s source is not in {}: run this test through ci/bazelw"\n'

def _cmocka_source_impl(ctx):
    env = ctx.os.environ
    user_cache = env.get("XDG_CACHE_HOME") or env.get("HOME", "") + "/.cache"
    source = (env.get("MCXT_CACHE") or user_cache + "/mcxt") + "/cmocka-source"
    if ctx.path(source).exists:
        # The sandbox could not follow a link into /tmp.
        ctx.execute(["cp", "-r", source + "/include", source + "/src", "."])
    else:
        ctx.file("include/cmocka.h", _MISSING.format(source))
        ctx.file("src/cmocka.c", _MISSING.format(source))
    ctx.file("BUILD", _BUILD, executable = False)

cmocka_source = repository_rule(
    implementation = _cmocka_source_impl,
    environ = ["HOME", "MCXT_CACHE", "MCXT_PACKAGES_STAMP", "XDG_CACHE_HOME"],
    local = True,
)
