load("//ci:defs.bzl", "mcxt_test")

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
