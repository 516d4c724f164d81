load("//ci:defs.bzl", "mcxt_binary", "mcxt_test")

# Each example compares itself with malloc, and so is its own test. MSan would need the libraries
# rebuilt.
[
    mcxt_test(
        name = library + "_example",
        srcs = [library + "_example.c"],
        builds = [
            "release",
            "checking",
            "valgrind",
            "asan",
        ],
        linkopts = [linkopt],
        deps = ["//mcxt"],
    )
    for library, linkopt in [
        ("jansson", "-ljansson"),
        ("lua", "-llua5.4"),
        ("sqlite", "-lsqlite3"),
    ]
]

# The subject of docs/production.md. Its functions are exported, so that reports can name them.
mcxt_binary(
    name = "service",
    srcs = ["service.c"],
    builds = ["release"],
    linkopts = ["-rdynamic"],
    visibility = ["//mcxt/test/sampling:__pkg__"],
    deps = ["//mcxt"],
)
