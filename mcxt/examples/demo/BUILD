load("//ci:defs.bzl", "mcxt_binary")

mcxt_binary(
    name = "demo",
    srcs = [
        "demo.c",
        "input.c",
        "input.h",
    ],
    builds = ["asan"],
    linkopts = ["-ljansson"],
    visibility = ["//:__pkg__"],
    deps = ["//mcxt"],
)

[
    sh_test(
        name = program + "_test",
        size = "small",
        timeout = "moderate",
        srcs = ["demo_test.py"],
        args = ["$(rootpath :{})".format(program)],
        data = [program],
    )
    for program in [
        "demo",
        "demo_asan",
    ]
]
