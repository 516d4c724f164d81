load("//ci:defs.bzl", "mcxt_binary")

BUILDS = [
    "checking",
    "valgrind",
    "asan",
    "msan",
]

mcxt_binary(
    name = "runs",
    srcs = ["runs.c"],
    builds = BUILDS,
    copts = ["-O0"],
    deps = ["//mcxt"],
)

sh_test(
    name = "docs_test",
    size = "small",
    timeout = "moderate",
    srcs = ["docs_test.py"],
    args = ["$(rootpath :runs_{})".format(build) for build in BUILDS],
    data = [":runs_" + build for build in BUILDS] + [
        "runs.c",
        "//:docs/debugging.md",
    ],
)
