load("//ci:defs.bzl", "mcxt_binary")
load("//ci/package:rules.bzl", "library_sources")

library_sources(
    name = "library_sources",
    library = "//mcxt",
)

[
    sh_test(
        name = engine + "_test",
        srcs = ["engine_test.py"],
        args = [engine],
        data = [
            "//fuzz:files",
            "//fuzz:{}_fuzzers".format(engine),
        ],
    )
    for engine in ("libfuzzer", "afl")
]

sh_test(
    name = "format_test",
    srcs = ["format_test.py"],
    data = [
        "format.txt",
        "//fuzz:files",
        "//fuzz:libfuzzer_fuzzers",
    ],
)

mcxt_binary(
    name = "planted",
    testonly = True,
    srcs = ["planted.c"],
    builds = [
        "afl",
        "libfuzzer",
    ],
    deps = [
        "//fuzz:harness",
        "//fuzz:mutator",
    ],
)

sh_test(
    name = "tools_test",
    srcs = ["tools_test.py"],
    data = [
        ":library_sources",
        ":planted_afl",
        ":planted_libfuzzer",
        "//ci/package:amalgamation",
        "//fuzz:files",
        "//fuzz:libfuzzer_fuzzers",
    ],
)

[
    sh_test(
        name = "build_{}_test".format(sanitizer),
        srcs = ["build_test.sh"],
        args = [sanitizer],
        data = [
            ":library_sources",
            "//fuzz:files",
        ],
    )
    for sanitizer in ("address", "undefined", "memory")
]
