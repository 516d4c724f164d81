load("//ci:defs.bzl", "mcxt_binary")

# Under a tool every repalloc moves its chunk, so there growth by small steps is not linear.
COUNTED_BUILDS = [
    "release",
    "checking",
]

mcxt_binary(
    name = "costs",
    testonly = True,
    srcs = ["costs.c"],
    builds = COUNTED_BUILDS,
    deps = ["//mcxt"],
)

[sh_test(
    name = "costs_test_" + build,
    size = "small",
    timeout = "moderate",
    srcs = ["costs_test.py"],
    args = ["$(rootpath :costs_%s)" % build],
    data = [":costs_" + build],
    tags = [build],
) for build in COUNTED_BUILDS]

SOURCE_BUILDS = [
    "release",
    "checking",
    "valgrind",
    "release_asan",
    "tsan",
    "asan",
    "msan",
]

mcxt_binary(
    name = "first_source",
    testonly = True,
    srcs = ["first_source.c"],
    builds = SOURCE_BUILDS,
    deps = ["//mcxt"],
)

sh_test(
    name = "first_source_test",
    size = "small",
    srcs = ["first_source_test.py"],
    args = ["$(rootpath :first_source_%s)" % build for build in SOURCE_BUILDS],
    data = [":first_source_" + build for build in SOURCE_BUILDS],
)

sh_test(
    name = "layers_test",
    size = "small",
    srcs = ["layers_test.py"],
    args = ["$(rootpaths //ci/package:sources)"],
    data = ["//ci/package:sources"],
)
