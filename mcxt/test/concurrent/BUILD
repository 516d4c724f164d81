load("//ci:defs.bzl", "mcxt_test")

mcxt_test(
    name = "concurrent_test",
    srcs = glob(["*_test.c"]) + [
        "crew.c",
        "crew.h",
    ],
    builds = [
        "release",
        "checking",
        "valgrind",
        "asan",
        "msan",
        "release_asan",
        "tsan",
        "checking_tsan",
        "aarch64",
    ],
    deps = ["//mcxt/test:support"],
)
