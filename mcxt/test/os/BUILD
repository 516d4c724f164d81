load("//ci:defs.bzl", "mcxt_test")

# These are mainly for the other systems, which ci/systems/run builds.
mcxt_test(
    name = "os_test",
    srcs = glob(["*_test.c"]),
    builds = [
        "release",
        "portable",
    ],
    deps = [
        "//mcxt/os",
        "//mcxt/test:support",
    ],
)
