load("//ci:defs.bzl", "mcxt_binary", "mcxt_library")

TARGET = [
    "fuzz_parser.c",
    "parser.c",
    "parser.h",
]

mcxt_library(
    name = "on_malloc",
    srcs = ["on_malloc.c"],
    hdrs = ["on_malloc.h"],
    defines = ["ON_MALLOC"],
)

# Only the parser is traced for coverage, and neither allocator.
[
    mcxt_binary(
        name = name,
        srcs = TARGET,
        builds = ["asan"],
        copts = ["-fsanitize=fuzzer-no-link"],
        linkopts = ["-fsanitize=fuzzer"],
        deps = [allocator],
    )
    for name, allocator in [
        ("fuzz_on_mcxt", "//mcxt"),
        ("fuzz_on_malloc", ":on_malloc"),
    ]
]

mcxt_binary(
    name = "replay",
    srcs = TARGET + ["replay.c"],
    builds = [
        "checking",
        "gcc_asan",
        "msan",
    ],
    deps = ["//mcxt"],
)

PROGRAMS = [
    ":fuzz_on_malloc_asan",
    ":fuzz_on_mcxt_asan",
    ":replay_gcc_asan",
    ":replay_checking",
    ":replay_msan",
]

sh_test(
    name = "parity_test",
    size = "small",
    timeout = "moderate",
    srcs = ["parity_test.py"],
    args = ["$(rootpath {})".format(program) for program in PROGRAMS],
    data = PROGRAMS + [
        "fuzz_parser.c",
        "//:docs/fuzzing-your-code.md",
    ],
)
