load("//ci:defs.bzl", "CROSS_BUILDS", "UNIT_BUILDS", "mcxt_test")

mcxt_test(
    name = "hosts_test",
    srcs = glob(["*_test.c"]),
    builds = UNIT_BUILDS + CROSS_BUILDS + ["probes"],
    deps = [
        "//mcxt/base",
        "//mcxt/test:support",
    ],
)

# These switch stacks, which musl can't, or leave dead frames, which the tools rightly report.
mcxt_test(
    name = "stacks_test",
    srcs = glob(["stacks/*"]),
    builds = [
        "release",
        "clang",
        "checking",
        "probes",
        "aarch64",
        "i686",
    ],
    deps = ["//mcxt/test:support"],
)

mcxt_test(
    name = "exception_test",
    srcs = ["exception_test.cc"],
    builds = [
        "release",
        "clang",
        "asan",
        "probes",
    ],
    deps = ["//mcxt/test:support"],
)
